// Cross-channel operation in software: work that is posted ahead and runs with no further call.
//
// A queue pair created with `managed_sends` holds its sends. A management queue runs two kinds of
// request, in order, on the helper thread: wait for completions, and release held sends. So
//
//   management.post_wait(receive_cq, 1);
//   management.post_enable(qp, 1);
//
// sends a reply that is already posted when the next message arrives.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <variant>

#include "verbs_backend/completion_queue.h"
#include "verbs_backend/device.h"
#include "verbs_backend/queue_pair.h"

namespace verbs_backend {

// Destroy it before the queues that its requests name. Call it with no CQ's lock held.
class ManagementQueue final : private Task {
 public:
  explicit ManagementQueue(Device& device);
  ~ManagementQueue();

  // Waits until `count` more completions have reached `cq` than the earlier waits on it asked for.
  // Completions count from the CQ's creation, polled or not.
  void post_wait(CompletionQueue& cq, std::uint32_t count);

  // Releases the next `count` sends of `qp`.
  void post_enable(QueuePair& qp, std::uint32_t count);

  // Runs what can run now, which spares a program that polls anyway the helper's delay. Returns
  // the number of requests that remain.
  std::size_t run();

 private:
  struct Wait {
    CompletionQueue* cq;
    std::uint64_t arrivals;
    bool try_run() const;
  };
  struct Enable {
    QueuePair* qp;
    std::uint32_t count;
    bool try_run() const;
  };

  Progress advance() override;
  bool run_ready();

  Helper& helper_;
  std::mutex mutex_;
  std::deque<std::variant<Wait, Enable>> requests_;
  std::map<const CompletionQueue*, std::uint64_t> awaited_;
};

}  // namespace verbs_backend
