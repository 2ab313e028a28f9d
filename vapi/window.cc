// Memory windows.
#include <vapi.h>

#include "base/log.h"
#include "vapi/objects.h"
#include "vapi/post.h"

namespace vapi {
namespace {

constexpr VAPI_mrw_acl_t kRemoteChanges = VAPI_EN_REMOTE_WRITE | VAPI_EN_REMOTE_ATOM;

// What a bind needs for as long as it waits in software.
struct Binding : verbs_backend::Retained {
  void on_left_queue() override {
    window.reset();
    region.reset();
  }

  Use<Mw> window;
  Use<Mr> region;
};

// A size of 0 unbinds the window. Any region will do for that, but some providers need one.
VAPI_mr_hndl_t find_bindable(const Pd& pd, const VAPI_mw_bind_t& bind) {
  {
    const std::lock_guard lock(registry_mutex());
    const auto& regions = pd.bindable_regions;
    const auto found = bind.size != 0 ? regions.find(bind.mr_lkey) : regions.begin();
    if (found != regions.end()) return found->second;
  }
  base::log_error("a window needs the l_key of a region of its own PD with VAPI_EN_MEMREG_BIND");
  throw Refusal{VAPI_EINVAL_PARAM};
}

// Some NICs check none of this.
void require_within(const VAPI_mr_t& region, const VAPI_mw_bind_t& bind) {
  require(bind.start >= region.start && bind.size <= region.size &&
              bind.start - region.start <= region.size - bind.size,
          VAPI_EINVAL_PARAM);
  require((bind.acl & kRemoteChanges) == 0 || (region.acl & VAPI_EN_LOCAL_WRITE) != 0,
          VAPI_EINVAL_PARAM);
}

VAPI_rkey_t bind_window(VAPI_hca_hndl_t hca, VAPI_mw_hndl_t handle, const VAPI_mw_bind_t* bind,
                        VAPI_qp_hndl_t qp_handle, VAPI_wr_id_t id, std::uint32_t comp_type) {
  const Use<Mw> in_use = table<Mw>.use(hca, handle);
  Mw& window = *in_use;
  const auto binding = std::make_shared<Binding>();
  binding->window = table<Mw>.use(hca, handle);
  const auto qp = table<Qp>.find(hca, qp_handle);
  require_pointers(bind);
  require(!qp->is_datagram(), VAPI_EINVAL_SERVICE_TYPE);

  ibv_send_wr wr{};
  wr.wr_id = id;
  wr.opcode = IBV_WR_BIND_MW;
  wr.send_flags = qp->send_flags(comp_type);
  wr.bind_mw.mw = window.mw.get();

  const VAPI_mr_hndl_t region_handle = find_bindable(*window.pd, *bind);
  binding->region = table<Mr>.use(hca, region_handle);
  wr.bind_mw.bind_info.mr = binding->region->mr.get();
  Use<Mr> region;
  if (bind->size != 0) {
    region = table<Mr>.use(hca, region_handle);
    require_within(region->description, *bind);
    wr.bind_mw.bind_info = {region->mr.get(), bind->start, bind->size,
                            bind->acl & (kRemoteChanges | VAPI_EN_REMOTE_READ)};
  }

  const std::lock_guard lock(window.mutex);
  wr.bind_mw.rkey = window.key;
  const Guard guard(qp->pair.send_cq().lock());
  const VAPI_ret_t result = result_of(qp->pair.sends().post(wr, 0, binding));
  require(result == VAPI_OK, result);
  window.region = std::move(region);
  return window.key = ibv_inc_rkey(window.key);
}

}  // namespace

extern "C" {

VAPI_ret_t VAPI_alloc_mw(VAPI_hca_hndl_t hca, VAPI_pd_hndl_t pd, VAPI_mw_hndl_t* handle,
                         VAPI_rkey_t* key) {
  return control_call(__func__,
                      {{"hca", hca}, {"pd", pd}, {"mw", out(handle)}, {"r_key", out(key)}}, [&] {
                        auto slot = table<Mw>.reserve(hca);
                        auto window = std::make_shared<Mw>(slot.hca());
                        window->pd = table<Pd>.use(hca, pd);
                        window->pd_handle = pd;
                        require_pointers(handle, key);
                        window->mw = slot.hca()->device.allocate_window(window->pd->pd.get());
                        *key = window->key = window->mw->rkey;
                        *handle = slot.publish(std::move(window));
                      });
}

VAPI_ret_t VAPI_query_mw(VAPI_hca_hndl_t hca, VAPI_mw_hndl_t handle, VAPI_rkey_t* key,
                         VAPI_pd_hndl_t* pd) {
  return control_call(__func__,
                      {{"hca", hca}, {"mw", handle}, {"r_key", out(key)}, {"pd", out(pd)}}, [&] {
                        const auto window = table<Mw>.find(hca, handle);
                        require_pointers(key, pd);
                        const std::lock_guard lock(window->mutex);
                        *key = window->key;
                        *pd = window->pd_handle;
                      });
}

VAPI_ret_t VAPI_bind_mw(VAPI_hca_hndl_t hca, VAPI_mw_hndl_t mw, const VAPI_mw_bind_t* bind,
                        VAPI_qp_hndl_t qp, VAPI_wr_id_t id, VAPI_comp_type_t comp_type,
                        VAPI_rkey_t* key) {
  return control_call(
      __func__,
      {{"hca", hca}, {"mw", mw}, {"bind", in(bind)}, {"qp", qp}, {"id", id}, {"r_key", out(key)}},
      [&] {
        find_hca(hca);
        require_pointers(key);
        *key = bind_window(hca, mw, bind, qp, id, raw(comp_type));
      });
}

VAPI_ret_t VAPI_dealloc_mw(VAPI_hca_hndl_t hca, VAPI_mw_hndl_t mw) {
  return control_call(__func__, {{"hca", hca}, {"mw", mw}}, [&] { table<Mw>.remove(hca, mw); });
}

}  // extern "C"
}  // namespace vapi
