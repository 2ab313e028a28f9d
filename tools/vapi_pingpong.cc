// A VAPI program that plays either end of ibv_rc_pingpong, ibv_uc_pingpong or ibv_ud_pingpong.
//
// It uses the public headers alone, and is meant to be read as the example.
#include <absl/strings/ascii.h>
#include <evapi.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tools/handshake.h"
#include "tools/vapi_call.h"

namespace tools {
namespace {

constexpr IB_port_t kPort = 1;
constexpr VAPI_qkey_t kQkey = 0x11111111;
constexpr std::size_t kGrhSize = 40;

struct Options : PingPongOptions {
  VAPI_ts_type_t transport = VAPI_TS_RC;
  int gid_index = -1;
  bool events = false;
  bool validate = false;
};

Options parse_options(int argc, char** argv) {
  Options options;
  std::string transport = "rc";
  CommandLine line("[HOST]",
                   "Bounces messages between two VAPI programs, or one and libibverbs' "
                   "ibv_rc_pingpong.\nWithout HOST it is the server, which must start first.");
  options.add_to(line, 1);
  line.add_switch('e', "events", "sleep until a completion arrives, instead of polling",
                  options.events);
  line.add_number('g', "gid-idx", "address the peer by GID, from this one (default: by LID)",
                  options.gid_index, 0, UINT8_MAX);
  line.add_switch('c', "chk", "check the bytes received", options.validate);
  line.add_text(0, "transport", "NAME", "rc (default), uc, or ud, whose default size is 1024",
                transport);
  const int usual_size = std::exchange(options.size, 0);
  options.parse(line, argc, argv);

  absl::AsciiStrToLower(&transport);
  if (transport != "rc" && transport != "uc" && transport != "ud")
    fail("--transport takes rc, uc or ud");
  if (transport != "rc") options.transport = transport == "uc" ? VAPI_TS_UC : VAPI_TS_UD;
  if (options.size == 0) options.size = transport == "ud" ? 1024 : usual_size;
  return options;
}

class PingPong {
 public:
  explicit PingPong(const Options& options)
      : options_(options), buffer_(kGrhSize + 2 * std::size_t(options.size)) {
    std::string name = options.hca_name();
    check(EVAPI_get_hca_hndl(name.data(), &hca_), "open " + name);
    check(VAPI_query_hca_port_prop(hca_, kPort, &port_), "query the port");
    if (is_datagram() && options.size > 128 << port_.max_mtu) {
      fail("a UD message cannot be longer than the port's MTU of %d bytes", 128 << port_.max_mtu);
    }
    check(VAPI_alloc_pd(hca_, &pd_), "allocate a PD");
    register_buffer();
    create_queues();
    for (int i = 0; i < options.receive_depth; ++i) post_receive();
  }

  // After a failure the rest can go with the process, but the peer must not write to freed memory.
  ~PingPong() {
    if (qp_ != VAPI_INVAL_HNDL) VAPI_destroy_qp(hca_, qp_);
  }

  Endpoint local_address() const {
    Endpoint local = Endpoint::make(port_.lid, qp_number_);
    local.gid.emplace();
    if (options_.gid_index < 0) return local;
    IB_gid_t table[UINT8_MAX + 1];
    u_int16_t length = 0;
    check(VAPI_query_hca_gid_tbl(hca_, kPort, std::size(table), &length, table), "read the GIDs");
    if (options_.gid_index < length)
      std::ranges::copy(table[options_.gid_index], local.gid->begin());
    if (local.gid == Endpoint::Gid{}) fail("the port has no GID %d", options_.gid_index);
    return local;
  }

  void connect(const Endpoint& local, const Endpoint& remote) {
    const bool reliable = options_.transport == VAPI_TS_RC;
    VAPI_qp_attr_t attr{};
    attr.av.dlid = remote.lid;
    attr.av.sl = options_.service_level;
    attr.av.port = kPort;
    if (remote.gid != Endpoint::Gid{}) {
      if (options_.gid_index < 0) fail("the peer has -g, so this side needs it too");
      attr.av.grh_flag = TRUE;
      attr.av.sgid_index = options_.gid_index;
      attr.av.hop_limit = 64;
      std::ranges::copy(*remote.gid, attr.av.dgid);
    }
    attr.path_mtu = options_.mtu_code();
    attr.dest_qp_num = remote_qp_number_ = remote.qp_number;
    attr.rq_psn = remote.psn;
    attr.qp_ous_rd_atom = attr.ous_dst_rd_atom = 1;
    attr.min_rnr_timer = IB_RNR_NAK_TIMER_0_64;
    attr.sq_psn = local.psn;
    attr.timeout = 14;
    attr.retry_count = attr.rnr_retry = 7;

    VAPI_qp_attr_mask_t path = QP_ATTR_AV | QP_ATTR_PATH_MTU | QP_ATTR_DEST_QP_NUM | QP_ATTR_RQ_PSN;
    if (reliable) path |= QP_ATTR_QP_OUS_RD_ATOM | QP_ATTR_MIN_RNR_TIMER;
    move_to(VAPI_RTR, attr, is_datagram() ? 0 : path);
    constexpr VAPI_qp_attr_mask_t kRetries =
        QP_ATTR_TIMEOUT | QP_ATTR_RETRY_COUNT | QP_ATTR_RNR_RETRY | QP_ATTR_OUS_DST_RD_ATOM;
    move_to(VAPI_RTS, attr, QP_ATTR_SQ_PSN | (reliable ? kRetries : 0));
    if (is_datagram())
      check(VAPI_create_addr_hndl(hca_, pd_, &attr.av, &address_), "address the peer");
  }

  void run(Watch& watch) {
    int posted = 0;
    int sent = 0;
    int received = 0;
    const int head_start = options_.is_client() ? 1 : 0;
    while (sent < options_.iterations || received < options_.iterations) {
      if (posted == sent && posted < options_.iterations && posted < received + head_start) {
        post_send();
        ++posted;
      }
      const VAPI_wc_desc_t completion = next_completion(watch);
      if (completion.id == kSend) {
        ++sent;
        continue;
      }
      ++received;
      if (options_.validate) validate(completion);
      post_receive();
    }
  }

  void close() {
    check(VAPI_destroy_qp(hca_, std::exchange(qp_, VAPI_INVAL_HNDL)), "destroy the QP");
    if (is_datagram()) check(VAPI_destroy_addr_hndl(hca_, address_), "destroy the address handle");
    if (options_.events) check(EVAPI_clear_comp_eventh(hca_, handler_), "clear the handler");
    check(VAPI_destroy_cq(hca_, cq_), "destroy the CQ");
    check(VAPI_deregister_mr(hca_, region_), "deregister the buffer");
    check(VAPI_dealloc_pd(hca_, pd_), "free the PD");
    check(EVAPI_release_hca_hndl(hca_), "release the HCA");
  }

 private:
  enum Id : VAPI_wr_id_t { kReceive, kSend };

  bool is_datagram() const { return options_.transport == VAPI_TS_UD; }

  // The buffer holds room for a GRH, the message received, and the client's message.
  std::uint8_t* incoming() { return &buffer_[kGrhSize]; }
  std::uint8_t* outgoing() {
    return options_.is_client() ? incoming() + options_.size : incoming();
  }

  void register_buffer() {
    // The stock tools' -c wants a zero at the start of each page.
    std::ranges::fill(buffer_, 0x7B);
    for (int i = 0; options_.is_client() && i < options_.size; ++i) {
      outgoing()[i] = i % page_size_ == 0 ? 0 : i % 251;
    }
    VAPI_mr_t request{};
    request.type = VAPI_MR;
    request.start = reinterpret_cast<MT_virt_addr_t>(buffer_.data());
    request.size = buffer_.size();
    request.pd_hndl = pd_;
    request.acl = VAPI_EN_LOCAL_WRITE;
    VAPI_mr_t granted;
    check(VAPI_register_mr(hca_, &request, &region_, &granted), "register the buffer");
    lkey_ = granted.l_key;
  }

  void create_queues() {
    VAPI_cqe_num_t entries = 0;
    check(VAPI_create_cq(hca_, options_.receive_depth + 1, &cq_, &entries), "create a CQ");
    if (options_.events) {
      check(EVAPI_set_comp_eventh(hca_, cq_, EVAPI_POLL_CQ_UNBLOCK_HANDLER, nullptr, &handler_),
            "prepare the CQ for sleeping");
    }
    VAPI_qp_init_attr_t request{};
    request.sq_cq_hndl = request.rq_cq_hndl = cq_;
    request.cap.max_oust_wr_sq = 1;
    request.cap.max_oust_wr_rq = options_.receive_depth;
    request.cap.max_sg_size_sq = request.cap.max_sg_size_rq = 1;
    request.sq_sig_type = request.rq_sig_type = VAPI_SIGNAL_ALL_WR;
    request.pd_hndl = pd_;
    request.ts_type = options_.transport;
    VAPI_qp_prop_t granted;
    check(VAPI_create_qp(hca_, &request, &qp_, &granted), "create a QP");
    qp_number_ = granted.qp_num;

    VAPI_qp_attr_t attr{};
    attr.port = kPort;
    attr.qkey = kQkey;
    move_to(VAPI_INIT, attr,
            QP_ATTR_PKEY_IX | QP_ATTR_PORT |
                (is_datagram() ? QP_ATTR_QKEY : QP_ATTR_REMOTE_ATOMIC_FLAGS));
  }

  void move_to(VAPI_qp_state_t state, VAPI_qp_attr_t attr, VAPI_qp_attr_mask_t mask) const {
    attr.qp_state = state;
    mask |= QP_ATTR_QP_STATE;
    VAPI_qp_cap_t capacity;
    check(VAPI_modify_qp(hca_, qp_, &attr, &mask, &capacity), "connect the QP");
  }

  u_int32_t header_size() const { return is_datagram() ? kGrhSize : 0; }

  void post_receive() {
    VAPI_sg_lst_entry_t entry{reinterpret_cast<MT_virt_addr_t>(incoming() - header_size()),
                              header_size() + options_.size, lkey_};
    VAPI_rr_desc_t request{};
    request.id = kReceive;
    request.opcode = VAPI_RECEIVE;
    request.sg_lst_p = &entry;
    request.sg_lst_len = 1;
    check(VAPI_post_rr(hca_, qp_, &request), "post a receive");
  }

  void post_send() {
    VAPI_sg_lst_entry_t entry{reinterpret_cast<MT_virt_addr_t>(outgoing()),
                              u_int32_t(options_.size), lkey_};
    VAPI_sr_desc_t request{};
    request.id = kSend;
    request.opcode = VAPI_SEND;
    request.sg_lst_p = &entry;
    request.sg_lst_len = 1;
    request.remote_ah = address_;  // These three count only for UD.
    request.remote_qp = remote_qp_number_;
    request.remote_qkey = kQkey;
    check(VAPI_post_sr(hca_, qp_, &request), "post a send");
  }

  VAPI_wc_desc_t next_completion(Watch& watch) const {
    VAPI_wc_desc_t completion;
    VAPI_ret_t result;
    if (options_.events) {
      result = EVAPI_poll_cq_block(hca_, cq_, MT_size_t{1'000'000} * options_.timeout_seconds,
                                   &completion);
      if (result == VAPI_ETIMEOUT) watch.give_up();
    } else {
      while ((result = VAPI_poll_cq(hca_, cq_, &completion)) == VAPI_CQ_EMPTY)
        watch.note_empty_poll();
      watch.note_completion();
    }
    check(result, "poll the CQ");
    if (completion.status != VAPI_SUCCESS) {
      fail("a %s has failed with %s; has the peer died, or has it another size?",
           completion.id == kSend ? "send" : "receive", VAPI_wc_status_sym(completion.status));
    }
    return completion;
  }

  // A server sends back what it was sent, and knows only what the stock client promises.
  void validate(const VAPI_wc_desc_t& completion) {
    if (completion.byte_len != header_size() + options_.size) {
      fail("received %d bytes instead of %d", completion.byte_len - header_size(), options_.size);
    }
    if (options_.is_client()) {
      if (std::memcmp(incoming(), outgoing(), options_.size) != 0)
        fail("the reply differs from the message");
      std::memset(incoming(), 0x7B, options_.size);
      return;
    }
    for (int i = 0; i < options_.size; i += page_size_) {
      if (incoming()[i] != 0) fail("invalid data in page %d; has the client -c?", i / page_size_);
    }
  }

  const Options& options_;
  const int page_size_ = getpagesize();
  std::vector<std::uint8_t> buffer_;
  VAPI_hca_hndl_t hca_ = VAPI_INVAL_HNDL;
  VAPI_hca_port_t port_{};
  VAPI_pd_hndl_t pd_ = VAPI_INVAL_HNDL;
  VAPI_mr_hndl_t region_ = VAPI_INVAL_HNDL;
  VAPI_lkey_t lkey_ = 0;
  VAPI_cq_hndl_t cq_ = VAPI_INVAL_HNDL;
  EVAPI_compl_handler_hndl_t handler_ = VAPI_INVAL_HNDL;
  VAPI_qp_hndl_t qp_ = VAPI_INVAL_HNDL;
  VAPI_qp_num_t qp_number_ = 0;
  VAPI_qp_num_t remote_qp_number_ = 0;
  VAPI_ud_av_hndl_t address_ = VAPI_INVAL_HNDL;
};

int play(int argc, char** argv) {
  const Options options = parse_options(argc, argv);
  PingPong side(options);
  const Endpoint local = side.local_address();
  shake_hands(options, local, [&](const Endpoint& remote) { side.connect(local, remote); });
  Watch watch(options);
  side.run(watch);
  watch.stop();
  watch.print_bandwidth();
  watch.print_latency();
  side.close();
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tools

int main(int argc, char** argv) {
  return tools::run([&] { return tools::play(argc, argv); });
}
