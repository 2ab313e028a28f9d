#include "softhca/fabric.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <span>

#include "softhca/event_counter.h"
#include "softhca/softhca.h"

namespace softhca {
namespace {

bool is_usable(Peer& peer) {
  const Peer::State state = peer.state();
  return state == Peer::State::kGreeting ||
         (state == Peer::State::kReady && peer.arena().header().alive());
}

}  // namespace

Fabric::Fabric(Arena& arena)
    : arena_(arena),
      listener_(directory::claim_slot()),
      traffic_(arena, slot()),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll set")),
      wake_(checked(eventfd(0, EFD_CLOEXEC), "create an eventfd")) {
  // Edges, so that the counter need not be read and a lack of descriptors does not spin.
  watch(wake_.get(), EPOLLIN | EPOLLET, nullptr);
  watch(listener_.notice.socket.get(), EPOLLIN | EPOLLET, &listener_);
}

void Fabric::watch(int file, uint32_t events, void* tag) const {
  epoll_event event{.events = events, .data = {.ptr = tag}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, file, &event), "watch a socket");
}

void Fabric::wake() const { add_events(wake_.get(), 1); }

void Fabric::adopt(std::shared_ptr<Link> link) {
  Link* const key = link.get();
  // Watched first: if it cannot be kept, closing its socket takes it out of the set again.
  watch(key->socket(), EPOLLIN, key);
  links_[key] = std::move(link);
}

void Fabric::greet(const Link& link, const char* proc_path, int flags) const {
  const base::UniqueFd proc_file(open(proc_path, flags | O_CLOEXEC));
  if (errno != EACCES) checked(proc_file.get(), "open its own files in /proc");
  link.send({.number = slot(),
             .process = getpid(),
             .thread = gettid(),
             .id_address = reinterpret_cast<uintptr_t>(&arena_.header().id)},
            {arena_.file(), proc_file.get()});
}

std::shared_ptr<Peer> Fabric::connect(uint32_t slot) {
  const base::CancellationDeferred deferred;
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Peer> peer = peers_[slot];
  if (peer != nullptr && is_usable(*peer)) return peer;

  base::UniqueFd socket = directory::dial(slot);
  if (!socket) return nullptr;
  peer = std::make_shared<Peer>(std::move(socket));
  greet(*peer, "/proc/self/task", O_RDONLY | O_DIRECTORY);
  adopt(peer);
  peers_[slot] = peer;
  return peer;
}

void Fabric::await_greeting(const Peer& peer) {
  std::unique_lock lock(mutex_);
  peer_changed_.wait_for(lock, std::chrono::seconds(1),
                         [&] { return peer.state() != Peer::State::kGreeting; });
}

void Fabric::accept_visitors() {
  const std::lock_guard lock(mutex_);
  while (true) {
    base::UniqueFd socket(
        accept4(listener_.notice.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket && errno == EAGAIN) return;
    checked(socket.get(), "accept a peer");
    if (directory::is_same_user(socket.get())) adopt(std::make_shared<Visitor>(std::move(socket)));
  }
}

// Those who are still waiting bring no new edge, but changing the watch repeats the old one.
void Fabric::accept_later() {
  constexpr timespec kPause = {.tv_sec = 0, .tv_nsec = 1'000'000};
  idle_poll(nullptr, 0, &kPause);
  epoll_event event{.events = EPOLLIN | EPOLLET, .data = {.ptr = &listener_}};
  epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, listener_.notice.socket.get(), &event);
}

void Fabric::dispatch(Observer& observer) {
  std::array<epoll_event, 32> events;
  std::unique_lock lock(mutex_);  // So that no link is seen half adopted.
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  lock.unlock();

  for (const epoll_event& event : std::span(events.data(), std::max(count, 0))) {
    if (event.data.ptr == &listener_) {
      if (as_verb([this] { accept_visitors(); }) != 0) accept_later();
    } else if (auto* const link = static_cast<Link*>(event.data.ptr)) {
      const int error = as_verb([&] {
        auto* const peer = dynamic_cast<Peer*>(link);
        peer != nullptr ? serve(*peer) : serve(static_cast<Visitor&>(*link), observer);
      });
      if (error != 0) drop(*link, error, observer);
    }
  }
}

void Fabric::serve(Peer& peer) {
  std::unique_lock lock(mutex_);  // A fork must see every descriptor that arrives.
  std::optional<Link::Received> received = peer.receive();
  if (!received) return;
  if (received->message.kind == Message::kHello) {
    peer.accept_hello(*received);
    peer_changed_.notify_all();
    return;
  }
  lock.unlock();
  if (received->message.kind == Message::kChannel) {
    peer.accept_channel(*received);
  } else if (const auto stale = peer.take_stale_views(); !stale.empty()) {
    traffic_.await_own();
  }
}

void Fabric::serve(Visitor& visitor, Observer& observer) {
  std::unique_lock lock(mutex_);
  std::optional<Link::Received> received = visitor.receive();
  if (!received) return;
  if (received->message.kind == Message::kHello) {
    visitor.accept_hello(*received);
    // Before the answer, so that revocation knows of the visitor before it can do anything.
    traffic_.add(visitor);
    greet(visitor, "/proc/thread-self/mem", O_RDWR);
    return;
  }
  lock.unlock();
  observer.on_doorbell(visitor, received->message.number);
}

void Fabric::drop(Link& link, int error, Observer& observer) {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, link.socket(), nullptr);
  if (auto* const peer = dynamic_cast<Peer*>(&link)) {
    {
      const std::lock_guard lock(mutex_);
      peer->hang_up(error);
      std::ranges::replace_if(
          peers_, [&](const auto& known) { return known.get() == peer; }, nullptr);
    }
    peer_changed_.notify_all();
    observer.on_peer_gone(*peer);
  } else if (auto& visitor = static_cast<Visitor&>(link); visitor.greeted()) {
    traffic_.remove(visitor);
    observer.on_visitor_gone();
  }
  const std::lock_guard lock(mutex_);
  links_.erase(&link);
}

void Fabric::close_files() {
  for (const auto& [key, link] : links_) link->close_files();
  listener_.notice.socket.reset();
  epoll_.reset();
  wake_.reset();
}

}  // namespace softhca
