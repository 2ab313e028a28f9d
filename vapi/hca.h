// The HCAs that this process has open.
#pragma once

#include <vapi.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "verbs_backend/device.h"

namespace vapi {

// Each HCA has one port.
inline constexpr IB_port_t kPort = 1;

// What software grants on any device.
inline constexpr std::uint32_t kMaxQueueDepth = (1 << 18) - 1;
inline constexpr std::uint32_t kMaxCqEntries = (1 << 20) - 1;

struct Hca {
  Hca(VAPI_hca_hndl_t index, const verbs_backend::PortChoice& port) : handle(index), device(port) {}

  struct AsyncHandler {
    VAPI_async_event_handler_t function;
    void* private_data;
  };

  const VAPI_hca_hndl_t handle;

  // Guarded by the registry's mutex.
  std::uint32_t references = 0;
  bool opener_has_reference = false;
  std::uint64_t objects = 0;
  std::shared_ptr<Hca> while_open;
  Hca* older = nullptr;  // In the child of a fork, the list of the parents' HCAs.

  std::mutex handlers_mutex;
  std::map<EVAPI_async_handler_hndl_t, AsyncHandler> handlers;
  EVAPI_async_handler_hndl_t last_handler = 0;

  verbs_backend::Device device;
};

// Guards the list of HCAs and the handle tables. Programs deregister memory from inside their
// allocator, so it is never held across an allocation, a `free` or a call to the device.
std::mutex& registry_mutex();

// Throws Refusal.
std::shared_ptr<Hca> find_hca(VAPI_hca_hndl_t handle);

// For an object's handle that is not valid: `code`, unless the fault lies with the HCA's.
[[gnu::cold]] VAPI_ret_t blame_handle(VAPI_hca_hndl_t handle, VAPI_ret_t code);

VAPI_hca_cap_t capabilities(const Hca& hca);

}  // namespace vapi
