#include "verbs_backend/port/devices.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <span>

#include "softhca/softhca.h"
#include "verbs_backend/port/obstacle.h"

// Exported since libibverbs 1.0, but declared only in a header that is not installed.
extern "C" const char* ibv_get_sysfs_path();

namespace verbs_backend {

const char* const kEmbeddedDevice = softhca::kDeviceName;

namespace {

namespace fs = std::filesystem;

// Both tables take their members in this order; FUNCTION gives each one's implementation.
#define VERBS_API(FUNCTION, query_port_function, idle_poll_function)                             \
  {                                                                                              \
    FUNCTION(open_device), FUNCTION(close_device), FUNCTION(query_device), query_port_function,  \
        FUNCTION(query_gid_ex), FUNCTION(query_pkey), FUNCTION(get_async_event),                 \
        FUNCTION(ack_async_event), FUNCTION(alloc_pd), FUNCTION(dealloc_pd),                     \
        FUNCTION(reg_mr_iova2), FUNCTION(dereg_mr), FUNCTION(create_comp_channel),               \
        FUNCTION(destroy_comp_channel), FUNCTION(create_cq), FUNCTION(destroy_cq),               \
        FUNCTION(get_cq_event), FUNCTION(ack_cq_events), FUNCTION(create_srq),                   \
        FUNCTION(modify_srq), FUNCTION(query_srq), FUNCTION(destroy_srq), FUNCTION(create_qp),   \
        FUNCTION(modify_qp), FUNCTION(query_qp), FUNCTION(query_qp_data_in_order),               \
        FUNCTION(destroy_qp), FUNCTION(create_ah), FUNCTION(destroy_ah), FUNCTION(attach_mcast), \
        FUNCTION(detach_mcast), idle_poll_function                                               \
  }
#define FROM_LIBIBVERBS(name) ibv_##name
#define FROM_SOFTHCA(name) softhca::name

// ibv_query_port is a macro, and the function of that name fills in an older structure.
int query_nic_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) {
  return ibv_query_port(context, port, attr);
}

int plain_poll(pollfd* fds, nfds_t count, const timespec* timeout) {
  return ppoll(fds, count, timeout, nullptr);
}

constexpr VerbsApi kLibibverbs = VERBS_API(FROM_LIBIBVERBS, query_nic_port, plain_poll);
constexpr VerbsApi kSofthca = VERBS_API(FROM_SOFTHCA, softhca::query_port, softhca::idle_poll);

class DeviceList {
 public:
  // Without RDMA support in the kernel there is no list, which is as good as an empty one.
  DeviceList() : list_(ibv_get_device_list(&count_), ibv_free_device_list) {
    if (!list_ && errno == ENOMEM) throw std::bad_alloc();
  }
  std::span<ibv_device*> devices() const { return {list_.get(), list_ ? size_t(count_) : 0}; }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> list_;
};

std::vector<fs::path> sysfs_class(const char* name) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(fs::path(ibv_get_sysfs_path()) / "class" / name, error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

// Why libibverbs leaves out a device that the kernel has.
Obstacle unlisted(const std::string& name) {
  for (const fs::path& interface : sysfs_class("infiniband_verbs")) {
    std::string owner;
    std::ifstream(interface / "ibdev") >> owner;
    if (owner != name) continue;
    const fs::path node = "/dev/infiniband" / interface.filename();
    if (std::error_code error; !fs::exists(node, error)) {
      return obstacle(PortError::kUnusable,
                      "%s has no %s; in a container, pass /dev/infiniband in from the host",
                      name.c_str(), node.c_str());
    }
    return obstacle(PortError::kUnusable,
                    "libibverbs has no provider for %s; install ibverbs-providers or the vendor's",
                    name.c_str());
  }
  return obstacle(PortError::kUnusable,
                  "%s is not offered to programs; have root run `modprobe ib_uverbs`",
                  name.c_str());
}

// Every context of one provider has the same operations. Each of these has a type of its own.
template <typename... Arguments>
void defer_cancellation_in(int (*&operation)(Arguments...)) {
  static int (*const original)(Arguments...) = operation;
  operation = [](Arguments... arguments) {
    const base::CancellationDeferred deferred;
    return original(arguments...);
  };
}

// Soft-RoCE rings its doorbells with write(2), where a cancelled thread would leave a request that
// is posted and never sent.
ibv_context* safe_from_cancellation(ibv_context* context) {
  ibv_device_attr attributes{};
  if (ibv_query_device(context, &attributes) == 0 && attributes.vendor_id == kSoftRoceVendor) {
    defer_cancellation_in(context->ops.post_send);
    defer_cancellation_in(context->ops.req_notify_cq);
  }
  return context;
}

ibv_context* open_nic(ibv_device* device) {
  if (device->transport_type == IBV_TRANSPORT_IWARP) {
    throw obstacle(
        PortError::kUnusable,
        "%s speaks iWARP, which cannot connect QPs by number as VAPI programs do; switch "
        "it to RoCE, or add Soft-RoCE to its interface",
        device->name);
  }
  if (device->transport_type != IBV_TRANSPORT_IB) {
    throw obstacle(PortError::kUnusable,
                   "%s is neither InfiniBand nor RoCE (EFA and usNIC have no RC transport); add "
                   "Soft-RoCE to an Ethernet interface",
                   device->name);
  }
  if (ibv_context* const context = ibv_open_device(device)) return safe_from_cancellation(context);
  if (errno == EACCES || errno == EPERM) {
    throw obstacle(PortError::kUnusable,
                   "cannot open %s: %m; this user needs to read and write /dev/infiniband/%s (the "
                   "udev rules of rdma-core allow it)",
                   device->name, device->dev_name);
  }
  throw obstacle(last_port_error(), "cannot open %s: %m; check `ulimit -l`, `ulimit -n` and dmesg",
                 device->name);
}

}  // namespace

std::vector<std::string> nic_names() {
  std::vector<std::string> names;
  const DeviceList list;
  for (const ibv_device* device : list.devices()) names.emplace_back(device->name);
  for (const fs::path& path : sysfs_class("infiniband")) names.push_back(path.filename());
  std::erase(names, kEmbeddedDevice);  // The preload library lists it.
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

const VerbsApi& api_of(const PortChoice& choice) {
  return choice.embedded ? kSofthca : kLibibverbs;
}

ibv_context* open_device(const PortChoice& choice) {
  if (choice.embedded) {
    if (ibv_context* const context = softhca::open_device(softhca::device())) return context;
    throw obstacle(last_port_error(), "cannot open %s: %m", kEmbeddedDevice);
  }
  const DeviceList list;
  for (ibv_device* device : list.devices()) {
    if (choice.device == device->name) return open_nic(device);
  }
  throw unlisted(choice.device);
}

}  // namespace verbs_backend
