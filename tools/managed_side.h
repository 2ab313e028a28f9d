// One end of an RC connection whose sends are held until a management queue releases them.
#pragma once

#include <cstdint>
#include <vector>

#include "tools/handshake.h"
#include "verbs_backend/cross_channel.h"

namespace tools {

class ManagedSide {
 public:
  explicit ManagedSide(const PingPongOptions& options);

  const Endpoint& address() const { return address_; }
  void connect(const Endpoint& remote);

  // Posts a whole exchange ahead: a receive, a held send, and the requests that order the two.
  // A client sends and then waits, and a server waits and then replies.
  void post_exchange();

  // Takes the completions that have arrived, and returns whether there were any.
  bool poll();
  std::int64_t sent() const { return sent_; }
  std::int64_t received() const { return received_; }

  verbs_backend::ManagementQueue& management() { return management_; }

 private:
  const PingPongOptions options_;
  verbs_backend::Device device_;
  verbs_backend::Owned<ibv_pd> pd_;
  std::vector<std::uint8_t> buffer_;
  verbs_backend::Owned<ibv_mr> region_;
  base::BiasedLock send_lock_;
  base::BiasedLock receive_lock_;
  verbs_backend::CompletionQueue send_cq_;
  verbs_backend::CompletionQueue receive_cq_;
  verbs_backend::QueuePair qp_;
  verbs_backend::ManagementQueue management_;
  const Endpoint address_;
  std::int64_t sent_ = 0;
  std::int64_t received_ = 0;
};

}  // namespace tools
