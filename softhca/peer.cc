#include "softhca/peer.h"

#include <sys/mman.h>

#include "softhca/directory.h"
#include "softhca/event_counter.h"

namespace softhca {
namespace {

// The kernel allows a process 65530 mappings, and most are the program's to use.
constexpr int kMaxViews = 8192;
std::atomic<int> view_count = 0;

}  // namespace

Peer::View::View(int file, uint64_t extent, Range range) : extent(extent), range(range) {
  if (++view_count > kMaxViews) return;
  // From a page early, so that a node connected to itself cannot take this for the program's pages.
  const uint64_t lead = page_size();
  void* const mapping =
      map_shared(file, SharedExtent::offset_of(extent) - lead, lead + range.size());
  if (mapping == nullptr) return;
  base = static_cast<char*>(mapping) + lead;
  // Reading maps the pages many at a time, and writable, since shared memory tracks no dirt.
  madvise(base, range.size(), MADV_POPULATE_READ);
}

Peer::View::~View() {
  if (base != nullptr) munmap(base - page_size(), page_size() + range.size());
  --view_count;
}

Peer::Peer(base::UniqueFd socket)
    : Link(std::move(socket)), pid_(directory::process_of(this->socket())) {}

Peer::~Peer() {
  for (const std::atomic<View*>& view : views_) delete view.load();
}

void Peer::accept_hello(Received& hello) {
  require(state() == State::kGreeting, EPROTO);
  arena_.emplace(std::move(hello.files[0]));
  // The node's thread has answered. It lasts as long as the node, which the main thread need not.
  if (hello.message.process == pid_) pid_ = hello.message.thread;
  if (kernel_copy_works(hello.message.id_address)) {
    base::log_info("softhca0 copies with process_vm_writev until a region is in heavy use");
  } else if (hello.files[1]) {
    base::log_info(
        "softhca0 copies through the peer's /proc/self/mem: process_vm_writev is refused");
    memory_file_ = std::move(hello.files[1]);
  } else {
    require(arena().header().alive(), ECONNRESET);
    base::log_error(
        "softhca0 cannot reach the memory of a peer that is not dumpable; run it without "
        "set-user-ID and file capabilities, or have it call prctl(PR_SET_DUMPABLE, 1)");
    throw Failure{EPERM};
  }
  state_.store(State::kReady, std::memory_order_release);
}

// A filter may refuse one direction alone, so the id is read and then written back.
bool Peer::kernel_copy_works(uint64_t id_address) {
  uint64_t id = 0;
  const iovec local{&id, sizeof id};
  const iovec remote{reinterpret_cast<void*>(id_address), sizeof id};
  return process_vm_readv(pid_, &local, 1, &remote, 1, 0) == sizeof id &&
         id == arena().header().id &&
         process_vm_writev(pid_, &local, 1, &remote, 1, 0) == sizeof id;
}

void Peer::hang_up(int error) {
  refusal_ = error == ECONNRESET ? 0 : error;
  state_.store(State::kGone, std::memory_order_release);
}

void Peer::map(uint64_t extent) {
  const std::lock_guard lock(views_mutex_);
  const SharedHeader& header = arena().header();
  const Range range = header.extents[extent % SharedExtent::kCapacity].range;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (!header.has_extent(extent)) return;
  std::atomic<View*>& place = views_[extent % views_.size()];
  if (place != nullptr && place.load()->extent == extent) return;

  replaced_views_.reserve(replaced_views_.size() + 1);
  if (View* const old = place.exchange(new View(arena().file(), extent, range))) {
    replaced_views_.emplace_back(old);
  }
}

std::vector<std::unique_ptr<Peer::View>> Peer::take_stale_views() {
  const std::lock_guard lock(views_mutex_);
  for (std::atomic<View*>& place : views_) {
    if (place == nullptr || arena().header().has_extent(place.load()->extent)) continue;
    replaced_views_.emplace_back().reset(place.exchange(nullptr));
  }
  return std::move(replaced_views_);
}

void Peer::accept_channel(Received& received) {
  if (!received.files[0]) return;
  const std::lock_guard lock(channels_mutex_);
  const uint32_t number = received.message.number;
  channels_[number % channels_.size()] = {number, std::move(received.files[0])};
}

bool Peer::signal_channel(uint32_t channel) {
  const std::lock_guard lock(channels_mutex_);
  const Channel& known = channels_[channel % channels_.size()];
  if (known.number == channel) add_events(known.eventfd.get(), 1);
  return known.number == channel;
}

void Peer::ring(uint32_t wanted_channel) const {
  send({.kind = Message::kDoorbell, .number = wanted_channel});
}

void Peer::close_files() {
  Link::close_files();
  memory_file_.reset();
}

}  // namespace softhca
