// An open port, with the threads that serve it and the verbs objects that need no software part.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "verbs_backend/aliases.h"
#include "verbs_backend/async_events.h"
#include "verbs_backend/completion_events.h"
#include "verbs_backend/failure.h"
#include "verbs_backend/helper.h"
#include "verbs_backend/owned.h"
#include "verbs_backend/port/port.h"
#include "verbs_backend/request.h"

namespace verbs_backend {

// The longest gather or scatter list.
inline constexpr std::uint32_t kMaxListEntries = 30;

// A device that refuses a queue this short has some other objection.
inline constexpr std::uint32_t kShallowestQueue = 16;

// Whatever can fail here throws Failure. A device outlives all that is made from it.
class Device {
 public:
  explicit Device(const PortChoice& choice);
  ~Device() { stop_threads(); }

  const Port& port() const { return *port_; }
  const VerbsApi& api() const { return port_->api(); }
  ibv_context* context() const { return port_->context(); }
  const ibv_device_attr& attributes() const { return port_->device_attributes(); }

  Aliases& aliases() { return aliases_; }
  Helper& helper() { return helper_; }
  CompletionEvents& completion_events() { return completion_events_; }
  AsyncEvents& async_events() { return async_events_; }

  // Waits for the handlers that are running, so a handler must not call it.
  void stop_threads();
  bool is_in_handler();

  Owned<ibv_pd> allocate_pd() const;
  // Requests name the memory at `address` as `start`.
  Owned<ibv_mr> register_memory(ibv_pd* pd, void* address, std::size_t size, std::uint64_t start,
                                unsigned access) const;
  Owned<ibv_mw> allocate_window(ibv_pd* pd) const;
  Owned<ibv_ah> create_address(ibv_pd* pd, ibv_ah_attr address) const;
  void complete_address(ibv_ah_attr& address) const;

  // Gives a datagram's completion the sender's LID on Ethernet too, and leaves IBV_WC_GRH set only
  // if the buffer starts with one: over IPv4 it has junk and an IP header there.
  void identify_sender(ibv_wc& completion, ScatterList buffer) const;

  std::uint32_t max_list_entries() const;
  std::uint32_t datagram_limit() const { return 128U << port_->attributes().active_mtu; }
  // How much of a receive queue to put on the device, which allows `device_limit`.
  std::uint32_t receive_depth(std::uint32_t wanted, int device_limit) const;
  bool fails_empty_reads() const;

 private:
  const std::unique_ptr<Port> port_;
  Aliases aliases_;
  CompletionEvents completion_events_;
  AsyncEvents async_events_;
  Helper helper_;
};

}  // namespace verbs_backend
