// This node's links to the others: making them, answering on them and noticing their end.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "softhca/directory.h"
#include "softhca/peer.h"
#include "softhca/traffic.h"

namespace softhca {

class Fabric {
 public:
  // What the links have to tell the rest of the node. Called by dispatch(), with no lock held.
  class Observer {
   public:
    virtual void on_doorbell(const Visitor& visitor, uint32_t wanted_channel) = 0;
    virtual void on_visitor_gone() = 0;
    virtual void on_peer_gone(const Peer& peer) = 0;

   protected:
    ~Observer() = default;
  };

  explicit Fabric(Arena& arena);

  uint32_t slot() const { return listener_.slot; }
  Traffic& traffic() { return traffic_; }

  // The node in a slot, which may still be in State::kGreeting. Null if there is none.
  std::shared_ptr<Peer> connect(uint32_t slot);
  // Gives a peer a moment to answer. One that is stopped does not, and that is no error.
  void await_greeting(const Peer& peer);

  // Readable when dispatch() has work, or after wake().
  int event_file() const { return epoll_.get(); }
  void wake() const;
  void dispatch(Observer& observer);

  std::mutex& mutex() { return mutex_; }
  void close_files();

 private:
  void watch(int file, uint32_t events, void* tag) const;
  void adopt(std::shared_ptr<Link> link);
  void greet(const Link& link, const char* proc_path, int flags) const;
  void accept_visitors();
  void accept_later();
  void serve(Peer& peer);
  void serve(Visitor& visitor, Observer& observer);
  void drop(Link& link, int error, Observer& observer);

  Arena& arena_;
  directory::Listener listener_;
  Traffic traffic_;
  base::UniqueFd epoll_;
  base::UniqueFd wake_;

  std::mutex mutex_;
  std::condition_variable peer_changed_;
  std::map<const Link*, std::shared_ptr<Link>> links_;
  std::array<std::shared_ptr<Peer>, kSlots> peers_;
};

}  // namespace softhca
