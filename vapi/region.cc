// Memory regions.
#include <sys/mman.h>
#include <unistd.h>
#include <vapi.h>

#include <cerrno>
#include <tuple>

#include "base/log.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

static_assert(+VAPI_EN_LOCAL_WRITE == +IBV_ACCESS_LOCAL_WRITE &&
              +VAPI_EN_REMOTE_WRITE == +IBV_ACCESS_REMOTE_WRITE &&
              +VAPI_EN_REMOTE_READ == +IBV_ACCESS_REMOTE_READ &&
              +VAPI_EN_REMOTE_ATOM == +IBV_ACCESS_REMOTE_ATOMIC &&
              +VAPI_EN_MEMREG_BIND == +IBV_ACCESS_MW_BIND);

// What to register. `start` is the address that requests will use for `memory`.
struct Wish {
  VAPI_mrw_type_t type;
  VAPI_pd_hndl_t pd;
  void* memory;
  VAPI_virt_addr_t start;
  VAPI_size_t size;
  VAPI_mrw_acl_t access;
};

Wish wish_of(const Mr& region) {
  const VAPI_mr_t& was = region.description;
  return {was.type, was.pd_hndl, region.memory, was.start, was.size, was.acl};
}

void take_translation(Wish& wish, const VAPI_mr_t& request) {
  wish.memory = reinterpret_cast<void*>(request.start);
  wish.start = request.start;
  wish.size = request.size;
}

std::uintptr_t page_offset(std::uintptr_t address) { return address % getpagesize(); }

// Unknown bits are dropped, since they mean something to verbs, and so are rights to do what the
// device cannot.
unsigned device_access(const ibv_device_attr& device, VAPI_mrw_acl_t access) {
  unsigned known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  if (device.atomic_cap != IBV_ATOMIC_NONE) known |= IBV_ACCESS_REMOTE_ATOMIC;
  if (device.max_mw > 0) known |= IBV_ACCESS_MW_BIND;
  return access & known;
}

// The kernel says EFAULT both for pages that are missing and for pages with too few rights.
[[noreturn]] void refuse_bad_pages(const Wish& wish) {
  const auto address = reinterpret_cast<std::uintptr_t>(wish.memory);
  const std::uintptr_t offset = page_offset(address);
  if (msync(reinterpret_cast<void*>(address - offset), wish.size + offset, MS_ASYNC) != 0) {
    base::log_error("a region to be registered is not all mapped: check its start and size");
    throw Refusal{VAPI_ENOMEM};
  }
  base::log_error("a region to be registered has pages without the access that its acl asks for");
  throw Refusal{VAPI_EINVAL_ACL};
}

Owned<ibv_mr> register_with_device(const Pd& pd, const Wish& wish) try {
  verbs_backend::Device& device = pd.hca->device;
  return device.register_memory(pd.pd.get(), wish.memory, wish.size, wish.start,
                                device_access(device.attributes(), wish.access));
} catch (const verbs_backend::Failure& failure) {
  if (failure.error() == EFAULT) refuse_bad_pages(wish);
  failure.explain("memory registration");
  // With a locked-memory limit of 0, the kernel says EPERM.
  throw Refusal{failure.error() == ENOMEM || failure.error() == EPERM ? VAPI_ENOMEM : VAPI_EAGAIN};
}

std::shared_ptr<Mr> make_region(VAPI_hca_hndl_t hca, VAPI_mr_hndl_t handle, const Wish& wish) {
  Use<Pd> pd = table<Pd>.use(hca, wish.pd);
  require(wish.size != 0 && wish.start + wish.size > wish.start, VAPI_EINVAL_LEN);
  require((wish.access & (VAPI_EN_REMOTE_WRITE | VAPI_EN_REMOTE_ATOM)) == 0 ||
              (wish.access & VAPI_EN_LOCAL_WRITE) != 0,
          VAPI_EINVAL_ACL);

  auto region = std::make_shared<Mr>(pd->hca);
  region->pd = std::move(pd);
  region->mr = register_with_device(*region->pd, wish);
  region->memory = wish.memory;
  if (const std::uint64_t shift = reinterpret_cast<std::uintptr_t>(wish.memory) - wish.start) {
    region->alias.emplace(region->hca->device.aliases(), region->mr->lkey, shift);
  }
  region->description = {wish.type,        region->mr->lkey,
                         region->mr->rkey, wish.start,
                         wish.size,        wish.pd,
                         wish.access,      0,
                         nullptr,          0};

  if ((wish.access & VAPI_EN_MEMREG_BIND) != 0) {
    decltype(Pd::bindable_regions) allocated_outside_the_lock{{region->mr->lkey, handle}};
    auto entry = allocated_outside_the_lock.extract(region->mr->lkey);
    const std::lock_guard lock(registry_mutex());
    region->bindable = region->pd->bindable_regions.insert(std::move(entry));
  }
  return region;
}

void add_region(VAPI_hca_hndl_t hca, const Wish& wish, VAPI_mr_hndl_t& handle, VAPI_mr_t& reply) {
  auto slot = table<Mr>.reserve(hca);
  auto region = make_region(hca, slot.handle(), wish);
  reply = region->description;
  handle = slot.publish(std::move(region));
}

void require_virtual(const VAPI_mr_t& request) {
  if (raw(request.type) == VAPI_MPR) {
    base::log_error("only the kernel can register physical memory: use the type VAPI_MR");
    throw Refusal{VAPI_ENOSYS};
  }
  require(raw(request.type) == VAPI_MR, VAPI_EINVAL_PARAM);
}

}  // namespace

// Only the device knows of a window that stayed bound because its next bind was flushed or is held.
void Mr::leave_device() {
  const int result = hca->device.api().dereg_mr(mr.get());
  require(result == 0 || verbs_backend::error_of(result) != EINVAL, VAPI_EBUSY);  // Soft-RoCE.
  verbs_backend::check(result, "ibv_dereg_mr");
  std::ignore = mr.release();
}

Mr::~Mr() {
  if (!bindable) return;
  decltype(Pd::bindable_regions)::node_type freed_outside_the_lock;
  const std::lock_guard lock(registry_mutex());
  freed_outside_the_lock = pd->bindable_regions.extract(*bindable);
}

extern "C" {

VAPI_ret_t VAPI_register_mr(VAPI_hca_hndl_t hca, VAPI_mr_t* request, VAPI_mr_hndl_t* handle,
                            VAPI_mr_t* reply) {
  return control_call(__func__,
                      {{"hca", hca},
                       {"request", in(request)},
                       {"mr", out(handle)},
                       {"l_key", out(reply != nullptr ? &reply->l_key : nullptr)},
                       {"r_key", out(reply != nullptr ? &reply->r_key : nullptr)}},
                      [&] {
                        find_hca(hca);
                        require_pointers(request, handle, reply);
                        require_virtual(*request);
                        Wish wish{VAPI_MR, request->pd_hndl, nullptr, 0, 0, request->acl};
                        take_translation(wish, *request);
                        add_region(hca, wish, *handle, *reply);
                      });
}

VAPI_ret_t VAPI_register_smr(VAPI_hca_hndl_t hca, VAPI_mr_hndl_t original, VAPI_mr_t* request,
                             VAPI_mr_hndl_t* handle, VAPI_mr_t* reply) {
  return control_call(
      __func__, {{"hca", hca}, {"original", original}, {"mr", out(handle)}, {"reply", out(reply)}},
      [&] {
        Wish wish = wish_of(*table<Mr>.find(hca, original));
        require_pointers(request, handle, reply);
        wish.type = request->type = VAPI_MSHAR;
        wish.pd = request->pd_hndl;
        wish.access = request->acl;
        wish.start = request->start - page_offset(request->start) + page_offset(wish.start);
        add_region(hca, wish, *handle, *reply);
      });
}

// Few devices can change a region, so a new one takes its place. A failure leaves the old one.
VAPI_ret_t VAPI_reregister_mr(VAPI_hca_hndl_t hca, VAPI_mr_hndl_t handle, VAPI_mr_change_t change,
                              VAPI_mr_t* request, VAPI_mr_hndl_t* new_handle, VAPI_mr_t* reply) {
  return control_call(
      __func__, {{"hca", hca}, {"mr", handle}, {"change", change}, {"reply", out(reply)}}, [&] {
        Wish wish = wish_of(*table<Mr>.find(hca, handle));
        require_pointers(request, new_handle, reply);
        constexpr auto kChanges = VAPI_MR_CHANGE_TRANS | VAPI_MR_CHANGE_PD | VAPI_MR_CHANGE_ACL;
        require((change & ~kChanges) == 0, VAPI_EINVAL_PARAM);
        if ((change & VAPI_MR_CHANGE_TRANS) != 0) take_translation(wish, *request);
        if ((change & VAPI_MR_CHANGE_PD) != 0) wish.pd = request->pd_hndl;
        if ((change & VAPI_MR_CHANGE_ACL) != 0) wish.access = request->acl;

        const auto region = make_region(hca, handle, wish);
        table<Mr>.replace(hca, handle, region);
        *reply = region->description;
        *new_handle = handle;
      });
}

VAPI_ret_t VAPI_query_mr(VAPI_hca_hndl_t hca, VAPI_mr_hndl_t handle, VAPI_mr_t* reply,
                         VAPI_virt_addr_t* remote_start, VAPI_virt_addr_t* remote_size) {
  return control_call(__func__, {{"hca", hca}, {"mr", handle}, {"reply", out(reply)}}, [&] {
    const auto region = table<Mr>.find(hca, handle);
    require_pointers(reply, remote_start, remote_size);
    *reply = region->description;
    *remote_start = reply->start;
    *remote_size = reply->size;
  });
}

VAPI_ret_t VAPI_deregister_mr(VAPI_hca_hndl_t hca, VAPI_mr_hndl_t mr) {
  return control_call(__func__, {{"hca", hca}, {"mr", mr}}, [&] { table<Mr>.remove(hca, mr); });
}

}  // extern "C"
}  // namespace vapi
