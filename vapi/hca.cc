// Listing, opening and closing HCAs.
//
// Adapters were opened for the whole host, and each process then took counted references. Here
// the first reference opens the device and the last one closes it.
#include "vapi/hca.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <new>
#include <vector>

#include "base/log.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

constexpr std::size_t kMaxHcas = 32;

// Nothing here has a destructor, since handlers may be running when the program exits. An HCA
// owns itself for as long as it is listed.
constinit std::mutex registry;
constinit std::mutex opening;  // Held while a device is opened, and taken first.
constinit std::array<Hca*, kMaxHcas> open_hcas{};
constinit std::array<bool, kMaxHcas> was_opened{};

// Keeps a parent's HCAs in the sight of leak checkers.
[[gnu::used]] constinit Hca* inherited = nullptr;

template <typename... T>
void abandon_tables() {
  (table<T>.abandon(), ...);
}

void start_afresh_in_child() {
  for (Hca*& hca : open_hcas) {
    if (hca != nullptr) hca->older = std::exchange(inherited, hca);
    hca = nullptr;
  }
  abandon_tables<Pd, Mr, Mw, Ah, Cq, Srq, Qp>();
  new (&opening) std::mutex;
  registry.unlock();
}

void prepare_for_fork() {
  static constinit bool prepared = false;
  if (prepared) return;
  if (pthread_atfork([] { registry.lock(); }, [] { registry.unlock(); }, start_afresh_in_child)) {
    throw std::bad_alloc();
  }
  prepared = true;
}

void write_name(std::size_t index, VAPI_hca_id_t id) {
  std::snprintf(id, HCA_MAXNAME, "InfiniHost%zu", index);
}

VAPI_hca_hndl_t index_of(const char* id) {
  require(id != nullptr, VAPI_EINVAL_HCA_ID);
  for (VAPI_hca_hndl_t index = 0; index < kMaxHcas; ++index) {
    VAPI_hca_id_t name;
    write_name(index, name);
    if (std::strncmp(id, name, sizeof name) == 0) return index;
  }
  base::log_error("there is no HCA called \"%.*s\": the first one is InfiniHost0", HCA_MAXNAME, id);
  throw Refusal{VAPI_EINVAL_HCA_ID};
}

// None if the host has nothing that can serve, which has then been explained.
std::vector<verbs_backend::PortChoice> choose_ports() {
  std::vector<verbs_backend::PortChoice> ports;
  if (verbs_backend::choose_ports(ports) != verbs_backend::PortError::kNone) ports.clear();
  return ports;
}

std::shared_ptr<Hca> open_device(VAPI_hca_hndl_t index) {
  const auto ports = choose_ports();
  if (index >= ports.size()) {
    if (!ports.empty()) {
      base::log_error("there is no InfiniHost%u: name more ports in VAPI_DEVICE", index);
    }
    throw Refusal{VAPI_EINVAL_HCA_ID};
  }
  return std::make_shared<Hca>(index, ports[index]);
}

enum class Caller { kOpens, kGetsHandle };

// An opener's handle works at once. Its reference passes to the first EVAPI_get_hca_hndl, since
// programs that make both calls release only once. Returns whether the device was opened.
bool add_reference(VAPI_hca_hndl_t index, Caller caller) {
  const std::lock_guard one_at_a_time(opening);
  if (const std::lock_guard lock(registry); Hca* const hca = open_hcas[index]) {
    if (caller == Caller::kGetsHandle && !std::exchange(hca->opener_has_reference, false)) {
      ++hca->references;
    }
    return false;
  }

  prepare_for_fork();
  const std::shared_ptr<Hca> hca = open_device(index);
  hca->references = 1;
  hca->opener_has_reference = caller == Caller::kOpens;
  hca->while_open = hca;
  const std::lock_guard lock(registry);
  open_hcas[index] = hca.get();
  was_opened[index] = true;
  return true;
}

void drop_reference(VAPI_hca_hndl_t handle, Caller caller) {
  const std::shared_ptr<Hca> hca = find_hca(handle);
  const bool in_handler = hca->device.is_in_handler();
  bool was_last = false;
  const VAPI_ret_t result = [&]() -> VAPI_ret_t {
    const std::lock_guard lock(registry);
    if (hca->references == 0) return VAPI_EINVAL_HCA_HNDL;
    if (caller == Caller::kOpens && !hca->opener_has_reference) return VAPI_EBUSY;
    if (hca->references == 1 && (hca->objects != 0 || in_handler)) return VAPI_EBUSY;
    was_last = --hca->references == 0;
    if (was_last) open_hcas[handle] = nullptr;
    return VAPI_OK;
  }();
  require(result == VAPI_OK, result);
  if (!was_last) return;
  hca->while_open.reset();
  hca->device.stop_threads();
}

// Programs close an HCA after releasing it.
void close_hca(VAPI_hca_hndl_t handle) {
  if (const std::lock_guard lock(registry);
      handle < kMaxHcas && was_opened[handle] && open_hcas[handle] == nullptr) {
    return;
  }
  drop_reference(handle, Caller::kOpens);
}

EVAPI_hca_profile_t profile_of(const VAPI_hca_cap_t& limits) {
  return {limits.max_num_qp,
          limits.max_num_cq,
          limits.max_pd_num,
          limits.max_num_mr,
          limits.max_mw_num,
          limits.max_qp_ous_rd_atom,
          limits.max_mcast_grp_num,
          limits.max_mcast_qp_attach_num,
          FALSE};
}

bool satisfies(const EVAPI_hca_profile_t& have, const EVAPI_hca_profile_t& want) {
  using P = EVAPI_hca_profile_t;
  return std::ranges::all_of(std::array{&P::num_qp, &P::num_cq, &P::num_pd, &P::num_mr, &P::num_mw,
                                        &P::max_qp_ous_rd_atom, &P::max_mcg, &P::qp_per_mcg},
                             [&](auto field) { return have.*field >= want.*field; });
}

}  // namespace

std::mutex& registry_mutex() { return registry; }

std::shared_ptr<Hca> find_hca(VAPI_hca_hndl_t handle) {
  if (const std::lock_guard lock(registry); handle < kMaxHcas && open_hcas[handle] != nullptr) {
    return open_hcas[handle]->while_open;
  }
  throw Refusal{VAPI_EINVAL_HCA_HNDL};
}

VAPI_ret_t blame_handle(VAPI_hca_hndl_t handle, VAPI_ret_t code) {
  const std::lock_guard lock(registry);
  return handle < kMaxHcas && open_hcas[handle] != nullptr ? code : VAPI_EINVAL_HCA_HNDL;
}

extern "C" {

VAPI_ret_t EVAPI_list_hcas(u_int32_t capacity, u_int32_t* count, VAPI_hca_id_t* ids) {
  return control_call(__func__, {{"size", capacity}, {"count", out(count)}}, [&] {
    require(count != nullptr && (capacity == 0) == (ids == nullptr), VAPI_EINVAL_PARAM);
    *count = std::min(choose_ports().size(), kMaxHcas);
    for (std::uint32_t i = 0; i < std::min(*count, capacity); ++i) write_name(i, ids[i]);
    require(*count <= capacity, VAPI_EAGAIN);
  });
}

VAPI_ret_t VAPI_open_hca(VAPI_hca_id_t id, VAPI_hca_hndl_t* handle) {
  return control_call(__func__, {{"id", hca_name(id)}, {"hca", out(handle)}}, [&] {
    const VAPI_hca_hndl_t index = index_of(id);
    require_pointers(handle);
    const bool opened = add_reference(index, Caller::kOpens);
    *handle = index;
    require(opened, VAPI_EBUSY);
  });
}

// A device's limits are fixed, so a profile can only be compared with them.
VAPI_ret_t EVAPI_open_hca(VAPI_hca_id_t id, EVAPI_hca_profile_t* wanted,
                          EVAPI_hca_profile_t* suggested) {
  return control_call(__func__, {{"id", hca_name(id)}}, [&] {
    const VAPI_hca_hndl_t index = index_of(id);
    require(add_reference(index, Caller::kOpens), VAPI_EBUSY);
    const EVAPI_hca_profile_t available = profile_of(capabilities(*find_hca(index)));
    const bool falls_short =
        wanted != nullptr && wanted->require != 0 && !satisfies(available, *wanted);
    if (suggested != nullptr) *suggested = available;
    if (!falls_short) return;
    close_hca(index);
    throw Refusal{VAPI_EINVAL_PARAM};
  });
}

VAPI_ret_t EVAPI_get_hca_hndl(VAPI_hca_id_t id, VAPI_hca_hndl_t* handle) {
  return control_call(__func__, {{"id", hca_name(id)}, {"hca", out(handle)}}, [&] {
    const VAPI_hca_hndl_t index = index_of(id);
    require_pointers(handle);
    add_reference(index, Caller::kGetsHandle);
    *handle = index;
  });
}

VAPI_ret_t EVAPI_release_hca_hndl(VAPI_hca_hndl_t hca) {
  return control_call(__func__, {{"hca", hca}}, [&] { drop_reference(hca, Caller::kGetsHandle); });
}

VAPI_ret_t VAPI_close_hca(VAPI_hca_hndl_t hca) {
  return control_call(__func__, {{"hca", hca}}, [&] { close_hca(hca); });
}

VAPI_ret_t EVAPI_close_hca(VAPI_hca_id_t id) {
  return control_call(__func__, {{"id", hca_name(id)}}, [&] {
    try {
      close_hca(index_of(id));
    } catch (const Refusal& refusal) {
      throw Refusal{refusal.code == VAPI_EINVAL_HCA_HNDL ? VAPI_EINVAL_HCA_ID : refusal.code};
    }
  });
}

}  // extern "C"
}  // namespace vapi
