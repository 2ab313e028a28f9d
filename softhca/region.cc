#include "softhca/region.h"

#include <span>

#include "softhca/operations.h"
#include "softhca/softhca.h"

namespace softhca {
namespace {

constexpr uint32_t kRemoteWriting = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr uint32_t kRemoteRights = kRemoteWriting | IBV_ACCESS_REMOTE_READ;
constexpr uint32_t kRights = kRemoteRights | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
constexpr uint32_t kHints = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE;

bool writes_are_backed(uint32_t remote_access, uint32_t local_access) {
  return (remote_access & kRemoteWriting) == 0 || (local_access & IBV_ACCESS_LOCAL_WRITE) != 0;
}

}  // namespace

Region::Region(Pd& pd, void* address, size_t length, uint64_t iova, uint32_t access)
    : ibv_mr{pd.context, &pd, address, length, 0, 0, 0},
      Resource(pd.owner(), kRegion),
      pd_(pd),
      iova_((access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova),
      access_(access & kRights) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  const bool is_whole_address_space = begin == 0 && length == SIZE_MAX;
  require(!is_whole_address_space || (access & IBV_ACCESS_ON_DEMAND) == 0, EOPNOTSUPP);
  require(begin + length > begin && iova_ + length > iova_);
  require((access & ~(kRights | kHints | IBV_ACCESS_ZERO_BASED)) == 0);
  require(writes_are_backed(access, access));
  handle = lkey = rkey =
      node().keys().add({.pd = pd.handle,
                         .rights = access_ | SharedKey::kLocalUse | SharedKey::kRemoteUse,
                         .range = {begin, begin + length},
                         .iova = iova_});
}

Region::~Region() { node().keys().remove(handle); }

Window::Window(Pd& pd)
    : ibv_mw{pd.context, &pd, 0, 0, IBV_MW_TYPE_1},
      Resource(pd.owner(), kWindow),
      pd_(pd),
      key_(node().keys().add({})) {
  handle = rkey = key_;
}

Window::~Window() { node().keys().remove(key_); }

bool Window::bind(const ibv_pd& qp_pd, uint32_t new_key, const ibv_mw_bind_info& binding) {
  const std::lock_guard lock(mutex_);
  if (&qp_pd != pd || (new_key ^ key_) >> kKeyTagBits != 0) return false;

  Grant grant;
  auto* const region = binding.length != 0 ? static_cast<Region*>(binding.mr) : nullptr;
  if (binding.length != 0) {
    if (region == nullptr || region->pd != pd) return false;
    const uint64_t offset = binding.addr - region->iova();
    if (offset > region->length || binding.length > region->length - offset ||
        (region->access() & IBV_ACCESS_MW_BIND) == 0 ||
        !writes_are_backed(binding.mw_access_flags, region->access())) {
      return false;
    }
    const uint64_t begin = reinterpret_cast<uintptr_t>(region->addr) + offset;
    grant = {.pd = pd_->handle,
             .rights = (binding.mw_access_flags & kRemoteRights) | SharedKey::kRemoteUse,
             .range = {begin, begin + binding.length},
             .iova = binding.addr};
  }
  node().keys().replace(std::exchange(key_, new_key), new_key, grant);
  region_.reset();
  if (region != nullptr) region_.emplace(*region);
  return true;
}

ibv_mr* reg_mr_iova2(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  return as_verb(
      [&]() -> ibv_mr* { return new Region(Pd::of(pd), address, length, iova, access); });
}

int dereg_mr(ibv_mr* mr) { return static_cast<Region*>(mr)->destroy(); }

ibv_mw* operations::alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return as_verb([&]() -> ibv_mw* {
    require(type == IBV_MW_TYPE_1, type == IBV_MW_TYPE_2 ? EOPNOTSUPP : EINVAL);
    return new Window(Pd::of(pd));
  });
}

int operations::bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{};
  request.wr_id = bind->wr_id;
  request.opcode = IBV_WR_BIND_MW;
  request.send_flags = bind->send_flags;
  request.bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info};
  ibv_send_wr* bad_request = nullptr;
  const int error = ibv_post_send(qp, &request, &bad_request);
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return error;
}

int operations::dealloc_mw(ibv_mw* mw) { return static_cast<Window*>(mw)->destroy(); }

// Pages fault in as they are copied, so a prefetch has only its arguments to check.
int operations::advise_mr(ibv_pd* pd, ibv_advise_mr_advice /*advice*/, uint32_t /*flags*/,
                          ibv_sge* list, uint32_t count) {
  return as_verb([&] {
    for (const ibv_sge& part : std::span(list, count)) {
      const SharedKey* const entry = Pd::of(pd).node().arena().find_key(part.lkey);
      require(entry != nullptr && entry->key() == part.lkey && entry->pd == pd->handle, ENOENT);
      require(entry->covers(part.addr, part.length), EFAULT);
    }
  });
}

}  // namespace softhca
