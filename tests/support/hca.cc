#include "tests/support/hca.h"

#include <sys/mman.h>

#include <algorithm>

namespace tests {

Hca::Hca() {
  must(EVAPI_get_hca_hndl(first_hca_name, &hca));
  must(VAPI_query_hca_cap(hca, &vendor, &limits));
  must(VAPI_query_hca_port_prop(hca, 1, &port));
  pd = create_pd();
}

Hca::~Hca() {
  // A step fails harmlessly if the test has destroyed the object itself.
  std::for_each(teardown_.rbegin(), teardown_.rend(), [](const auto& step) { step(); });
  EXPECT_OK(EVAPI_release_hca_hndl(hca));
  for (const auto& mapping : mappings_) munmap(mapping.data(), mapping.size());
}

VAPI_mr_t Hca::region_request(std::span<std::uint8_t> bytes, VAPI_mrw_acl_t rights) const {
  auto request = junk<VAPI_mr_t>();
  request.type = VAPI_MR;
  request.start = address_of(bytes.data());
  request.size = bytes.size();
  request.pd_hndl = pd;
  request.acl = rights;
  return request;
}

VAPI_qp_init_attr_t Hca::qp_request(const QpShape& shape, const Cq& send_cq,
                                    const Cq& receive_cq) const {
  auto request = junk<VAPI_qp_init_attr_t>();
  request.sq_cq_hndl = send_cq.handle;
  request.rq_cq_hndl = receive_cq.handle;
  request.cap.max_oust_wr_sq = shape.send_depth;
  request.cap.max_oust_wr_rq = shape.receive_depth;
  request.cap.max_sg_size_sq = request.cap.max_sg_size_rq = shape.entries;
  request.sq_sig_type = request.rq_sig_type = shape.signalling;
  request.pd_hndl = shape.pd.value_or(pd);
  request.ts_type = shape.transport;
  return request;
}

VAPI_ud_av_t Hca::address_vector(IB_lid_t lid) {
  auto vector = junk<VAPI_ud_av_t>();
  vector.sl = vector.src_path_bits = vector.static_rate = vector.grh_flag = 0;
  vector.dlid = lid;
  vector.port = 1;
  return vector;
}

std::span<std::uint8_t> Hca::memory(std::size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, "mmap failed");
  return mappings_.emplace_back(static_cast<std::uint8_t*>(start), size);
}

Region Hca::register_region(VAPI_mr_t request) {
  VAPI_mr_hndl_t handle;
  VAPI_mr_t reply;
  must(VAPI_register_mr(hca, &request, &handle, &reply));
  on_teardown([=, this] { VAPI_deregister_mr(hca, handle); });
  return {handle,
          reply.l_key,
          reply.r_key,
          {reinterpret_cast<std::uint8_t*>(request.start), request.size}};
}

Region Hca::buffer(std::size_t size, VAPI_mrw_acl_t rights) {
  return register_region(region_request(memory(size), rights));
}

Region Hca::filled_buffer(std::size_t size, unsigned seed) {
  const Region region = buffer(size);
  region.fill(seed);
  return region;
}

VAPI_pd_hndl_t Hca::create_pd() {
  VAPI_pd_hndl_t handle;
  must(VAPI_alloc_pd(hca, &handle));
  on_teardown([=, this] { VAPI_dealloc_pd(hca, handle); });
  return handle;
}

Cq Hca::create_cq(VAPI_cqe_num_t size) {
  Cq cq{hca, VAPI_INVAL_HNDL, 0};
  must(VAPI_create_cq(hca, size, &cq.handle, &cq.size));
  on_teardown([cq] { VAPI_destroy_cq(cq.hca, cq.handle); });
  return cq;
}

Srq Hca::create_srq(u_int32_t depth, u_int32_t entries) {
  VAPI_srq_attr_t request{pd, depth, entries, 0};
  Srq srq{hca, VAPI_INVAL_HNDL, junk<VAPI_srq_attr_t>()};
  must(VAPI_create_srq(hca, &request, &srq.handle, &srq.granted));
  on_teardown([srq] { VAPI_destroy_srq(srq.hca, srq.handle); });
  return srq;
}

Qp Hca::create_qp(const QpShape& shape) {
  const u_int32_t receives = shape.srq ? shape.srq->granted.max_outs_wr : shape.receive_depth;
  const Cq send_cq = shape.cq ? *shape.cq : create_cq(std::max(shape.send_depth, 64U));
  const Cq receive_cq = shape.cq ? *shape.cq : create_cq(std::max(receives, 64U));
  return create_qp(shape, send_cq, receive_cq);
}

Qp Hca::create_qp(const QpShape& shape, const Cq& send_cq, const Cq& receive_cq) {
  VAPI_qp_init_attr_t request = qp_request(shape, send_cq, receive_cq);
  VAPI_qp_hndl_t handle;
  auto granted = junk<VAPI_qp_prop_t>();
  if (shape.srq) {
    VAPI_qp_init_attr_ext_t extension{shape.srq->handle};
    must(VAPI_create_qp_ext(hca, &request, &extension, &handle, &granted));
  } else {
    must(VAPI_create_qp(hca, &request, &handle, &granted));
  }
  on_teardown([=, this] { VAPI_destroy_qp(hca, handle); });
  return {hca,     handle,    {port.lid, granted.qp_num}, shape.transport, granted.cap,
          send_cq, receive_cq};
}

std::pair<Qp, Qp> Hca::connected_pair(const QpShape& first, const QpShape& second) {
  const Qp a = create_qp(first);
  const Qp b = create_qp(second);
  a.connect(b.address);
  b.connect(a.address);
  return {a, b};
}

Destination Hca::destination(Address peer) {
  VAPI_ud_av_t vector = address_vector(peer.lid);
  VAPI_ud_av_hndl_t handle;
  must(VAPI_create_addr_hndl(hca, pd, &vector, &handle));
  on_teardown([=, this] { VAPI_destroy_addr_hndl(hca, handle); });
  return {handle, peer.qp};
}

VAPI_ret_t Hca::try_qp(VAPI_qp_init_attr_t request) {
  VAPI_qp_hndl_t handle;
  VAPI_qp_prop_t granted;
  const VAPI_ret_t result = VAPI_create_qp(hca, &request, &handle, &granted);
  if (result == VAPI_OK) must(VAPI_destroy_qp(hca, handle));
  return result;
}

VAPI_ret_t Hca::try_qp(const QpShape& shape) {
  const Cq cq = create_cq();
  return try_qp(qp_request(shape, cq, cq));
}

VAPI_ret_t Hca::try_region(VAPI_mr_t request) {
  VAPI_mr_hndl_t handle;
  VAPI_mr_t reply;
  const VAPI_ret_t result = VAPI_register_mr(hca, &request, &handle, &reply);
  if (result == VAPI_OK) must(VAPI_deregister_mr(hca, handle));
  return result;
}

bool Hca::refuses_uc() {
  if (device_has_uc()) return false;
  EXPECT_RET(try_qp(QpShape{.transport = VAPI_TS_UC}), VAPI_EINVAL_SERVICE_TYPE);
  return true;
}

bool Hca::refuses_srq() {
  if (device_has_srq()) return false;
  VAPI_srq_attr_t request{pd, 16, 1, 0};
  VAPI_srq_hndl_t handle;
  EXPECT_RET(VAPI_create_srq(hca, &request, &handle, &request), VAPI_ENOSYS);
  EXPECT_EQ(limits.max_num_srq, 0U);
  return true;
}

EVAPI_compl_handler_hndl_t Hca::set_handler(const Cq& cq, VAPI_completion_event_handler_t handler,
                                            void* data) {
  EVAPI_compl_handler_hndl_t handle;
  must(EVAPI_set_comp_eventh(hca, cq.handle, handler, data, &handle));
  on_teardown([=, this] { EVAPI_clear_comp_eventh(hca, handle); });
  return handle;
}

}  // namespace tests
