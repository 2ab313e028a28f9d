// This process as a member of the fabric, for as long as it has the device open.
//
// Its thread answers other nodes and retries sends that could not be delivered; otherwise it
// sleeps. Locks are taken in this order: the node's, a QP's, a CQ's, a receive queue's, the memory
// lock.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <latch>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "softhca/arena.h"
#include "softhca/fabric.h"
#include "softhca/keys.h"

namespace softhca {

class Context;
class Cq;
class Qp;
class Srq;

class Node final : Fabric::Observer {
 public:
  // The process's node, made for the first context and ended with the last.
  static Node& join(Context& context);
  static void leave(Context& context);

  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  Arena& arena() { return arena_; }
  Fabric& fabric() { return fabric_; }
  Keys& keys() { return keys_; }
  uint64_t fabric_id() const { return fabric_id_; }
  uint32_t new_id() { return ++last_id_; }

  // Guards the sets below and every change of a QP's state.
  std::mutex& mutex() { return mutex_; }
  std::set<Cq*>& cqs() { return cqs_; }
  std::set<Srq*>& srqs() { return srqs_; }

  // These two need the lock. A number that a stopped peer may still use is never given out again.
  uint32_t add_qp(Qp& qp);
  void remove_qp(Qp& qp, bool reuse_number);
  // Under the lock of one of its CQs, a QP stays alive.
  Qp* find_qp(uint32_t index) const { return qps_[index].load(std::memory_order_acquire); }

  // Has the QP's waiting sends retried until there are none.
  void watch(Qp& qp);
  // A program that polls in vain has time for this, and may be using the only free processor.
  void retry_while_polling() {
    if (any_stalled_.load(std::memory_order_relaxed)) [[unlikely]]
      retry_one();
  }

 private:
  Node();

  static void before_fork();
  static void after_fork_in_parent();
  static void after_fork_in_child();

  void serve();
  // Returns how long the thread may sleep.
  std::chrono::nanoseconds retry_all();
  void retry_one();
  template <typename Visit>
  void for_each_qp(Visit visit);

  void on_doorbell(const Visitor& visitor, uint32_t wanted_channel) override;
  void on_visitor_gone() override;
  void on_peer_gone(const Peer& peer) override;

  Arena arena_;
  Fabric fabric_{arena_};
  Keys keys_{arena_, fabric_.traffic()};
  const uint64_t fabric_id_ = directory::fabric_id();
  std::atomic<uint32_t> last_id_ = 0;
  std::set<Context*> contexts_;

  std::mutex mutex_;
  std::set<Cq*> cqs_;
  std::set<Srq*> srqs_;
  EntryPool<decltype(SharedHeader::qps)> shared_qps_{arena_, arena_.header().qps};
  std::array<std::atomic<Qp*>, kMaxQps> qps_ = {};

  std::vector<Qp*> stalled_;
  std::atomic<bool> any_stalled_ = false;
  size_t next_to_retry_ = 0;
  std::chrono::nanoseconds retry_interval_{};

  std::latch started_{1};
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace softhca
