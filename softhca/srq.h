// Shared receive queues.
#pragma once

#include "softhca/context.h"
#include "softhca/receive_queue.h"

namespace softhca {

class Srq : public ibv_srq, public Resource {
 public:
  static Srq& of(ibv_srq* srq) { return *static_cast<Srq*>(srq); }

  Srq(Pd& pd, void* user_context, ibv_srq_attr& attr);
  ~Srq() override;

  ReceiveQueue& receives() { return receives_; }
  // Raises the limit event if a sender has flagged it.
  void report_limit();

 private:
  const Use<Pd> pd_;
  ReceiveQueue receives_;
};

}  // namespace softhca
