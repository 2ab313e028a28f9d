// ibv_cq_ex: reading completions one field at a time, on top of ordinary polling.

#include "softhca/cq.h"
#include "softhca/operations.h"

namespace softhca {
namespace {

class ExtendedCq : public Cq {
 public:
  ExtendedCq(Context& owner, const ibv_cq_init_attr_ex& attr) : Cq(owner, attr) {
    start_poll = [](ibv_cq_ex* cq, ibv_poll_cq_attr* options) {
      if (options->comp_mask != 0) return EINVAL;
      of(cq).polling_.lock();
      const int error = advance(cq);
      if (error != 0) of(cq).polling_.unlock();
      return error;
    };
    next_poll = advance;
    end_poll = [](ibv_cq_ex* cq) { of(cq).polling_.unlock(); };
    read_opcode = read<&ibv_wc::opcode>;
    read_vendor_err = read<&ibv_wc::vendor_err>;
    read_byte_len = read<&ibv_wc::byte_len>;
    read_imm_data = read<&ibv_wc::imm_data>;
    read_qp_num = read<&ibv_wc::qp_num>;
    read_src_qp = read<&ibv_wc::src_qp>;
    read_wc_flags = read<&ibv_wc::wc_flags>;
    read_slid = read<&ibv_wc::slid>;
    read_sl = read<&ibv_wc::sl>;
    read_dlid_path_bits = read<&ibv_wc::dlid_path_bits>;
    read_completion_ts = [](ibv_cq_ex* cq) { return of(cq).time_; };
  }

 private:
  static ExtendedCq& of(ibv_cq_ex* cq) { return *static_cast<ExtendedCq*>(cq); }

  template <auto Field, typename Result>
  static Result read(ibv_cq_ex* cq) {
    return of(cq).current_.*Field;
  }

  static int advance(ibv_cq_ex* cq) {
    ExtendedCq& self = of(cq);
    const int found = self.owner().disowned() ? -EIO : self.poll(1, &self.current_, &self.time_);
    if (found <= 0) return found == 0 ? ENOENT : -found;
    self.status = self.current_.status;
    self.wr_id = self.current_.wr_id;
    return 0;
  }

  std::mutex polling_;
  ibv_wc current_ = {};
  uint64_t time_ = 0;
};

}  // namespace

ibv_cq_ex* operations::create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) {
  return as_verb([&]() -> ibv_cq_ex* {
    constexpr uint64_t kFields =
        uint64_t{IBV_WC_STANDARD_FLAGS} | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    require((attr->wc_flags & ~kFields) == 0, EOPNOTSUPP);
    require((attr->comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) == 0, EOPNOTSUPP);
    require(attr->comp_mask == 0 || (attr->flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) == 0,
            EOPNOTSUPP);
    return new ExtendedCq(Context::usable(context), *attr);
  });
}

}  // namespace softhca
