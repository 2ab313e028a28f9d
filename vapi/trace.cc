#include "vapi/trace.h"

#include <arpa/inet.h>
#include <vapi_common.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "base/log.h"
#include "vapi/call.h"

namespace vapi {
namespace {

// The list of a refused request may be as wrong as its length, and is not read.
constexpr std::uint32_t kLongestListShown = 4;

template <typename Enum>
const char* name_of(const char* (*symbol)(Enum), const Enum& field, std::uint32_t last) {
  return raw(field) <= last ? symbol(field) : "junk";
}

const char* signalling(const VAPI_sig_type_t& type) {
  return raw(type) == VAPI_SIGNAL_ALL_WR ? "VAPI_SIGNAL_ALL_WR" : "VAPI_SIGNAL_REQ_WR";
}

template <typename Descriptor>
void describe_request(Line& line, const Descriptor& request) {
  line.add("{id=%#lx %s %s entries=%u", request.id,
           name_of(VAPI_wr_opcode_sym, request.opcode, VAPI_RECEIVE),
           raw(request.comp_type) == VAPI_SIGNALED ? "VAPI_SIGNALED" : "VAPI_UNSIGNALED",
           request.sg_lst_len);
  if (request.sg_lst_len > kLongestListShown || request.sg_lst_p == nullptr) return;
  for (std::uint32_t i = 0; i < request.sg_lst_len; ++i) {
    const VAPI_sg_lst_entry_t& entry = request.sg_lst_p[i];
    line.add(" [addr=%#lx len=%u lkey=%#x]", entry.addr, entry.len, entry.lkey);
  }
}

}  // namespace

void Line::add(const char* format, ...) {
  va_list values;
  va_start(values, format);
  const int added = std::vsnprintf(text_ + length_, sizeof text_ - length_, format, values);
  va_end(values);
  length_ = std::min(length_ + std::max(added, 0), sizeof text_ - 1);
}

void describe(Line& line, std::uint64_t number) {
  // Handles, keys and addresses are large, and counts are not.
  line.add(number < (1 << 20) ? "%lu" : "%#lx", number);
}

void describe(Line& line, const void* pointer) { line.add("%p", pointer); }

void describe(Line& line, const IB_gid_t& gid) {
  char text[INET6_ADDRSTRLEN];
  line.add("%s", inet_ntop(AF_INET6, gid, text, sizeof text));
}

void describe(Line& line, const MaskedAttributes& attributes) {
  if (attributes.attr == nullptr || attributes.mask == nullptr) return line.add("NULL");
  const VAPI_qp_attr_t& attr = *attributes.attr;
  const VAPI_qp_attr_mask_t mask = *attributes.mask;
  const auto field = [&](VAPI_qp_attr_mask_t bit, const char* name, const auto& value) {
    if ((mask & bit) == 0) return;
    line.add(" %s=", name);
    describe(line, value);
  };
  line.add("{mask=%#x", mask);
  if ((mask & QP_ATTR_QP_STATE) != 0) line.add(" %s", VAPI_qp_state_sym(attr.qp_state));
  field(QP_ATTR_EN_SQD_ASYN_NOTIF, "en_sqd_asyn_notif", attr.en_sqd_asyn_notif);
  field(QP_ATTR_REMOTE_ATOMIC_FLAGS, "remote_atomic_flags", attr.remote_atomic_flags);
  field(QP_ATTR_PKEY_IX, "pkey_ix", attr.pkey_ix);
  field(QP_ATTR_PORT, "port", attr.port);
  field(QP_ATTR_QKEY, "qkey", attr.qkey);
  field(QP_ATTR_AV, "av", attr.av);
  field(QP_ATTR_PATH_MTU, "path_mtu", attr.path_mtu);
  field(QP_ATTR_DEST_QP_NUM, "dest_qp_num", attr.dest_qp_num);
  field(QP_ATTR_RQ_PSN, "rq_psn", attr.rq_psn);
  field(QP_ATTR_SQ_PSN, "sq_psn", attr.sq_psn);
  field(QP_ATTR_TIMEOUT, "timeout", attr.timeout);
  field(QP_ATTR_RETRY_COUNT, "retry_count", attr.retry_count);
  field(QP_ATTR_RNR_RETRY, "rnr_retry", attr.rnr_retry);
  field(QP_ATTR_MIN_RNR_TIMER, "min_rnr_timer", attr.min_rnr_timer);
  field(QP_ATTR_QP_OUS_RD_ATOM, "qp_ous_rd_atom", attr.qp_ous_rd_atom);
  field(QP_ATTR_OUS_DST_RD_ATOM, "ous_dst_rd_atom", attr.ous_dst_rd_atom);
  field(QP_ATTR_ALT_PATH, "alt_av", attr.alt_av);
  line.add("}");
}

void describe(Line& line, const VAPI_hca_port_t& port) {
  line.add("{state=%u lid=%#x sm_lid=%#x max_mtu=%u}", raw(port.state), port.lid, port.sm_lid,
           port.max_mtu);
}

void describe(Line& line, const VAPI_ud_av_t& address) {
  line.add("{dlid=%#x sl=%u", address.dlid, address.sl);
  if (address.grh_flag != 0) {
    line.add(" sgid_index=%u dgid=", address.sgid_index);
    describe(line, address.dgid);
  }
  line.add("}");
}

void describe(Line& line, const VAPI_qp_cap_t& capacity) {
  line.add("{sends=%ux%u receives=%ux%u inline=%u}", capacity.max_oust_wr_sq,
           capacity.max_sg_size_sq, capacity.max_oust_wr_rq, capacity.max_sg_size_rq,
           capacity.max_inline_data_sq);
}

void describe(Line& line, const VAPI_qp_init_attr_t& attr) {
  line.add("{%s pd=%#lx sends=%ux%u %s cq=%#lx receives=%ux%u %s cq=%#lx}",
           VAPI_ts_type_sym(attr.ts_type), attr.pd_hndl, attr.cap.max_oust_wr_sq,
           attr.cap.max_sg_size_sq, signalling(attr.sq_sig_type), attr.sq_cq_hndl,
           attr.cap.max_oust_wr_rq, attr.cap.max_sg_size_rq, signalling(attr.rq_sig_type),
           attr.rq_cq_hndl);
}

void describe(Line& line, const VAPI_qp_prop_t& properties) {
  line.add("{qp_num=%u cap=", properties.qp_num);
  describe(line, properties.cap);
  line.add("}");
}

void describe(Line& line, const VAPI_srq_attr_t& attr) {
  line.add("{pd=%#lx receives=%ux%u}", attr.pd_hndl, attr.max_outs_wr, attr.max_sentries);
}

void describe(Line& line, const VAPI_mr_t& region) {
  char access[100];
  line.add("{pd=%#lx start=%#lx size=%lu acl=%s}", region.pd_hndl, region.start, region.size,
           VAPI_mrw_acl_mask_sym(access, sizeof access, region.acl));
}

void describe(Line& line, const VAPI_mw_bind_t& binding) {
  line.add("{mr_lkey=%#x start=%#lx size=%lu acl=%#x}", binding.mr_lkey, binding.start,
           binding.size, binding.acl);
}

void describe(Line& line, const VAPI_sr_desc_t& send) {
  describe_request(line, send);
  const std::uint32_t opcode = raw(send.opcode);
  if (opcode == VAPI_SEND_WITH_IMM || opcode == VAPI_RDMA_WRITE_WITH_IMM) {
    line.add(" imm_data=%#x", send.imm_data);
  }
  if (opcode != VAPI_SEND && opcode != VAPI_SEND_WITH_IMM) {
    line.add(" remote_addr=%#lx r_key=%#x", send.remote_addr, send.r_key);
  }
  if (opcode == VAPI_ATOMIC_CMP_AND_SWP || opcode == VAPI_ATOMIC_FETCH_AND_ADD) {
    line.add(" compare_add=%#lx", send.compare_add);
  }
  if (opcode == VAPI_ATOMIC_CMP_AND_SWP) line.add(" swap=%#lx", send.swap);
  line.add("%s%s}", send.fence != 0 ? " fence" : "", send.set_se != 0 ? " set_se" : "");
}

void describe(Line& line, const VAPI_rr_desc_t& receive) {
  describe_request(line, receive);
  line.add("}");
}

void describe(Line& line, const VAPI_wc_desc_t& completion) {
  line.add("{id=%#lx qp_num=%u %s %s", completion.id, completion.local_qp_num,
           VAPI_wc_status_sym(completion.status), VAPI_cqe_opcode_sym(completion.opcode));
  if (completion.status == VAPI_SUCCESS) {
    line.add(" byte_len=%u", completion.byte_len);
    if (completion.imm_data_valid != 0 && completion.opcode >= VAPI_CQE_RQ_SEND_DATA) {
      line.add(" imm_data=%#x", completion.imm_data);
    }
  }
  line.add("}");
}

Pointee hca_name(const char* id) {
  const auto quote = [](Line& line, const void* text) {
    line.add("\"%.*s\"", HCA_MAXNAME, static_cast<const char*>(text));
  };
  return {id, quote, false};
}

VAPI_ret_t trace(const char* name, Arguments arguments, VAPI_ret_t result) {
  if (base::log_level() != base::LogLevel::kTrace) return result;
  Line line;
  const auto list = [&](bool outputs, const char* separator) {
    for (const auto& [label, value, pointee] : arguments) {
      if (pointee.is_output != outputs) continue;
      line.add("%s%s=", separator, label);
      separator = ", ";
      if (pointee.describe == nullptr) {
        describe(line, value);
      } else if (pointee.address == nullptr) {
        line.add("NULL");
      } else {
        pointee.describe(line, pointee.address);
      }
    }
  };
  line.add("%s(", name);
  list(false, "");
  line.add(") = %s", VAPI_strerror_sym(result));
  if (result == VAPI_OK) list(true, ", ");
  base::log_trace("%s", line.text());
  return result;
}

}  // namespace vapi
