// ibv_qp_ex: building send requests one call at a time, on top of ordinary posting.

#include <span>

#include "softhca/operations.h"
#include "softhca/qp.h"
#include "softhca/softhca.h"

namespace softhca {
namespace {

class ExtendedQp : public Qp {
 public:
  ExtendedQp(Pd& pd, ibv_qp_init_attr& init) : Qp(pd, init) {
    wr_start = [](ibv_qp_ex* qp) { of(qp).building_.lock(); };
    wr_abort = [](ibv_qp_ex* qp) { of(qp).end_batch(); };
    wr_complete = [](ibv_qp_ex* qp) { return of(qp).post_batch(); };

    wr_send = [](ibv_qp_ex* qp) { of(qp).add(IBV_WR_SEND); };
    wr_send_imm = [](ibv_qp_ex* qp, __be32 imm) {
      of(qp).add(IBV_WR_SEND_WITH_IMM).imm_data = imm;
    };
    wr_rdma_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
      of(qp).add(IBV_WR_RDMA_WRITE).wr.rdma = {address, key};
    };
    wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, __be32 imm) {
      of(qp).add(IBV_WR_RDMA_WRITE_WITH_IMM).wr.rdma = {address, key};
      of(qp).last().imm_data = imm;
    };
    wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
      of(qp).add(IBV_WR_RDMA_READ).wr.rdma = {address, key};
    };
    wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t compare,
                           uint64_t swap) {
      of(qp).add(IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, key};
    };
    wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint64_t addend) {
      of(qp).add(IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, addend, 0, key};
    };

    wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
      of(qp).last().wr.ud = {ah, qpn, qkey};
    };
    wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
      const ibv_sge buffer{address, length, key};
      of(qp).set_buffers({&buffer, 1});
    };
    wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* list) {
      of(qp).set_buffers({list, count});
    };
    wr_set_inline_data = [](ibv_qp_ex* qp, void* address, size_t length) {
      const ibv_data_buf piece{address, length};
      of(qp).set_inline({&piece, 1});
    };
    wr_set_inline_data_list = [](ibv_qp_ex* qp, size_t count, const ibv_data_buf* list) {
      of(qp).set_inline({list, count});
    };
  }

 private:
  // Kept from batch to batch, so that the steady state allocates nothing.
  struct Draft {
    ibv_send_wr request;
    std::vector<ibv_sge> buffers;
    std::vector<char> inline_data;
  };

  static ExtendedQp& of(ibv_qp_ex* qp) { return *static_cast<ExtendedQp*>(qp); }

  // These calls return nothing, so a failure is kept for wr_complete.
  template <typename Step>
  void build(Step step) {
    try {
      if (error_ == 0) step();
    } catch (const std::exception&) {
      error_ = ENOMEM;
    }
  }

  ibv_send_wr& last() {
    return error_ == 0 && count_ != 0 ? drafts_[count_ - 1].request : discarded_;
  }

  ibv_send_wr& add(ibv_wr_opcode opcode) {
    build([this] { drafts_.resize(std::max(drafts_.size(), ++count_)); });
    ibv_send_wr& request = last() = {};
    request.wr_id = wr_id;
    request.opcode = opcode;
    request.send_flags = wr_flags & ~IBV_SEND_INLINE;
    return request;
  }

  void set_buffers(std::span<const ibv_sge> buffers) {
    if (buffers.size() > capacities().max_send_sge) error_ = EINVAL;
    build([&] {
      Draft& draft = drafts_.at(count_ - 1);
      draft.buffers.assign(buffers.begin(), buffers.end());
      draft.request.sg_list = draft.buffers.data();
      draft.request.num_sge = draft.buffers.size();
    });
  }

  void set_inline(std::span<const ibv_data_buf> pieces) {
    build([&] {
      std::vector<char>& data = drafts_.at(count_ - 1).inline_data;
      data.clear();
      for (const ibv_data_buf& piece : pieces) {
        if (piece.length > capacities().max_inline_data - data.size()) {
          error_ = EINVAL;
          return;
        }
        const char* const bytes = static_cast<const char*>(piece.addr);
        data.insert(data.end(), bytes, bytes + piece.length);
      }
      const ibv_sge buffer{reinterpret_cast<uintptr_t>(data.data()),
                           static_cast<uint32_t>(data.size()), 0};
      set_buffers({&buffer, 1});
      last().send_flags |= IBV_SEND_INLINE;
    });
  }

  int post_batch() {
    int error = error_;
    if (error == 0 && count_ != 0) {
      for (size_t i = 1; i < count_; ++i) drafts_[i - 1].request.next = &drafts_[i].request;
      ibv_send_wr* bad_request = nullptr;
      error = ibv_post_send(&verbs(), &drafts_[0].request, &bad_request);
    }
    end_batch();
    return error;
  }

  void end_batch() {
    count_ = 0;
    error_ = 0;
    building_.unlock();
  }

  std::mutex building_;
  std::vector<Draft> drafts_;
  size_t count_ = 0;
  int error_ = 0;
  ibv_send_wr discarded_ = {};
};

}  // namespace

ibv_qp* operations::create_qp_ex(ibv_context* /*context*/, ibv_qp_init_attr_ex* attr) {
  return as_verb([&] {
    constexpr uint64_t kOperations = (IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD << 1) - 1;
    constexpr uint32_t kUnderstood =
        IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    const auto has = [&](uint32_t field) { return (attr->comp_mask & field) != 0; };
    require(has(IBV_QP_INIT_ATTR_PD) && !has(~kUnderstood), EOPNOTSUPP);
    require(!has(IBV_QP_INIT_ATTR_CREATE_FLAGS) || attr->create_flags == 0, EOPNOTSUPP);
    const bool builds = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
    require(!builds || (attr->send_ops_flags & ~kOperations) == 0, EOPNOTSUPP);

    ibv_qp_init_attr init{attr->qp_context, attr->send_cq, attr->recv_cq,   attr->srq,
                          attr->cap,        attr->qp_type, attr->sq_sig_all};
    Pd& pd = Pd::of(attr->pd);
    Qp* const qp = builds ? new ExtendedQp(pd, init) : new Qp(pd, init);
    attr->cap = init.cap;
    return &qp->verbs();
  });
}

ibv_qp_ex* qp_to_qp_ex(ibv_qp* qp) {
  return Qp::of(qp).wr_start != nullptr ? &Qp::of(qp) : nullptr;
}

}  // namespace softhca
