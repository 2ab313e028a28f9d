// Address handles and multicast groups.
#include "vapi/address.h"

#include <algorithm>
#include <cstring>

#include "base/log.h"
#include "vapi/objects.h"

namespace vapi {
namespace {

struct DeviceAddress : verbs_backend::Retained {
  Use<Pd> pd;
  Owned<ibv_ah> ah;
};

// Verbs cannot modify an address handle, so a new one takes the old one's place.
void set_address(Ah& address, const VAPI_ud_av_t& vector) {
  verbs_backend::Device& device = address.hca->device;
  require(vector.port == kPort, VAPI_EINVAL_PORT);
  require(vector.dlid != 0 || (vector.grh_flag != 0 && device.port().is_ethernet()),
          VAPI_EINVAL_PARAM);

  auto fresh = std::make_shared<DeviceAddress>();
  fresh->pd = table<Pd>.use(address.hca->handle, address.pd_handle);
  fresh->ah = device.create_address(fresh->pd->pd.get(), translate_address(vector));

  ibv_ah* const ah = fresh->ah.get();
  std::shared_ptr<verbs_backend::Retained> owner = std::move(fresh);
  const Guard guard(address.lock);
  address.vector = vector;
  address.ah = ah;
  address.ah_owner.swap(owner);
}

auto group_key(const Qp& qp, const std::uint8_t* gid) {
  require_pointers(gid);
  require(qp.is_datagram(), VAPI_EINVAL_SERVICE_TYPE);
  require(gid[0] == 0xFF, VAPI_EINVAL_MCG_GID);
  decltype(Qp::groups)::key_type key;
  std::copy_n(gid, key.size(), key.begin());
  return key;
}

ibv_gid as_gid(const std::uint8_t* bytes) {
  ibv_gid gid;
  std::memcpy(gid.raw, bytes, sizeof gid.raw);
  return gid;
}

Pointee gid_argument(const std::uint8_t* gid) { return in(reinterpret_cast<const IB_gid_t*>(gid)); }

}  // namespace

ibv_ah_attr translate_address(const VAPI_ud_av_t& vector) {
  if (vector.static_rate != 0) {
    base::log_info("static_rate is ignored: it was a delay between packets for 1X links");
  }
  ibv_ah_attr attr{};
  attr.dlid = vector.dlid;
  attr.sl = vector.sl & 0xF;
  attr.src_path_bits = vector.src_path_bits & 0x7F;
  if (vector.grh_flag != 0) {
    attr.is_global = 1;
    attr.grh = {as_gid(vector.dgid), vector.flow_label & 0xF'FFFF, vector.sgid_index,
                vector.hop_limit, vector.traffic_class};
  }
  return attr;
}

Ah::Ah(std::shared_ptr<Hca> owner, Use<Pd> domain, VAPI_pd_hndl_t domain_handle,
       base::BiasedLock& own_lock)
    : ObjectOfKind(std::move(owner)),
      pd(std::move(domain)),
      pd_handle(domain_handle),
      lock(own_lock) {
  if (--pd->addresses_left >= 0) return;
  ++pd->addresses_left;
  base::log_error("a PD has run out of address handles: ask EVAPI_alloc_pd for more");
  throw Refusal{VAPI_EAGAIN};
}

Ah::~Ah() { ++pd->addresses_left; }

extern "C" {

VAPI_ret_t VAPI_create_addr_hndl(VAPI_hca_hndl_t hca, VAPI_pd_hndl_t pd, VAPI_ud_av_t* vector,
                                 VAPI_ud_av_hndl_t* handle) {
  return control_call(
      __func__, {{"hca", hca}, {"pd", pd}, {"av", in(vector)}, {"ah", out(handle)}}, [&] {
        auto slot = table<Ah>.reserve(hca);
        Use<Pd> domain = table<Pd>.use(hca, pd);
        require_pointers(vector, handle);
        auto address = std::make_shared<Ah>(slot.hca(), std::move(domain), pd, slot.locks().lock);
        set_address(*address, *vector);
        *handle = slot.publish(std::move(address));
      });
}

VAPI_ret_t VAPI_modify_addr_hndl(VAPI_hca_hndl_t hca, VAPI_ud_av_hndl_t handle,
                                 VAPI_ud_av_t* vector) {
  return control_call(__func__, {{"hca", hca}, {"ah", handle}, {"av", in(vector)}}, [&] {
    const auto address = table<Ah>.find(hca, handle);
    require_pointers(vector);
    set_address(*address, *vector);
  });
}

VAPI_ret_t VAPI_query_addr_hndl(VAPI_hca_hndl_t hca, VAPI_ud_av_hndl_t handle,
                                VAPI_ud_av_t* vector) {
  return control_call(__func__, {{"hca", hca}, {"ah", handle}, {"av", out(vector)}}, [&] {
    const auto address = table<Ah>.find(hca, handle);
    require_pointers(vector);
    const Guard guard(address->lock);
    *vector = address->vector;
  });
}

VAPI_ret_t VAPI_destroy_addr_hndl(VAPI_hca_hndl_t hca, VAPI_ud_av_hndl_t ah) {
  return control_call(__func__, {{"hca", hca}, {"ah", ah}}, [&] { table<Ah>.remove(hca, ah); });
}

VAPI_ret_t VAPI_attach_to_multicast(VAPI_hca_hndl_t hca, IB_gid_t gid, VAPI_qp_hndl_t handle,
                                    IB_lid_t lid) {
  return control_call(
      __func__, {{"hca", hca}, {"gid", gid_argument(gid)}, {"qp", handle}, {"lid", lid}}, [&] {
        Use<Qp> use = table<Qp>.use(hca, handle);
        Qp& qp = *use;
        const auto key = group_key(qp, gid);
        // The original ignored the LID, and Linux insists on a multicast one.
        if (lid < MIN_MC_LID || lid > MAX_MC_LID) lid = MIN_MC_LID;

        const std::lock_guard lock(qp.mutex);
        const auto [group, is_new] = qp.groups.try_emplace(key, nullptr, lid);
        if (!is_new) return;
        const ibv_gid group_gid = as_gid(gid);
        const int result = qp.hca->device.api().attach_mcast(qp.pair.verbs(), &group_gid, lid);
        if (result != 0) qp.groups.erase(group);
        verbs_backend::check(result, "ibv_attach_mcast");
        group->second.use = std::move(use);
      });
}

VAPI_ret_t VAPI_detach_from_multicast(VAPI_hca_hndl_t hca, IB_gid_t gid, VAPI_qp_hndl_t handle,
                                      IB_lid_t lid) {
  return control_call(
      __func__, {{"hca", hca}, {"gid", gid_argument(gid)}, {"qp", handle}, {"lid", lid}}, [&] {
        const auto qp = table<Qp>.find(hca, handle);
        const auto key = group_key(*qp, gid);
        const std::lock_guard lock(qp->mutex);
        const auto group = qp->groups.find(key);
        require(group != qp->groups.end(), VAPI_EINVAL_MCG_GID);
        const ibv_gid group_gid = as_gid(gid);
        verbs_backend::check(
            qp->hca->device.api().detach_mcast(qp->pair.verbs(), &group_gid, group->second.lid),
            "ibv_detach_mcast");
        qp->groups.erase(group);
      });
}

}  // extern "C"
}  // namespace vapi
