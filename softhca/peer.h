// A node that this one sends to, which may be itself: the ways into its memory and its channels.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "softhca/link.h"

namespace softhca {

class Peer : public Link {
 public:
  enum class State { kGreeting, kReady, kGone };

  // A mapping of one of the peer's extents.
  struct View {
    View(int file, uint64_t extent, Range range);
    View(const View&) = delete;
    View& operator=(const View&) = delete;
    ~View();

    // Null if the extent could not be mapped.
    char* find(uint64_t address) const {
      return base != nullptr ? base + (address - range.begin) : nullptr;
    }

    const uint64_t extent;
    const Range range;
    char* base = nullptr;
  };

  explicit Peer(base::UniqueFd socket);
  ~Peer() override;

  State state() const { return state_.load(std::memory_order_acquire); }
  // Why a peer that is gone refused the link, or 0 if it only ended.
  int refusal() const { return refusal_; }
  void accept_hello(Received& hello);
  void accept_channel(Received& received);
  void hang_up(int error);

  // Kernel copy goes through this file if it is open, and by PID otherwise.
  int memory_file() const { return memory_file_.get(); }
  pid_t pid() const { return pid_; }
  bool is_alive() const { return arena_->header().alive(); }

  // Valid until the calling operation ends. Null if the extent has not been mapped.
  const View* view(uint64_t extent) const {
    const View* const view = views_[extent % views_.size()].load(std::memory_order_acquire);
    return view != nullptr && view->extent == extent ? view : nullptr;
  }
  void map(uint64_t extent);
  // Takes out the views of extents that are gone. Operations under way may still be using them.
  std::vector<std::unique_ptr<View>> take_stale_views();

  // Wakes whoever waits on a channel. False if the peer has not sent that channel.
  bool signal_channel(uint32_t channel);
  void ring(uint32_t wanted_channel = 0) const;

  void close_files() override;

 private:
  struct Channel {
    uint32_t number = 0;
    base::UniqueFd eventfd;
  };

  bool kernel_copy_works(uint64_t id_address);

  std::atomic<State> state_ = State::kGreeting;
  int refusal_ = 0;
  pid_t pid_;
  base::UniqueFd memory_file_;
  std::array<std::atomic<View*>, SharedExtent::kCapacity> views_ = {};

  std::mutex views_mutex_;
  std::vector<std::unique_ptr<View>> replaced_views_;
  // Operations take this one, so nothing is freed under it; see keys.h.
  std::mutex channels_mutex_;
  std::array<Channel, 16> channels_;
};

}  // namespace softhca
