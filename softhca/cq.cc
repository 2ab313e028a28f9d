#include "softhca/cq.h"

#include <poll.h>

#include <cstring>

#include "softhca/event_counter.h"
#include "softhca/operations.h"
#include "softhca/port.h"
#include "softhca/qp.h"
#include "softhca/softhca.h"

namespace softhca {
namespace {

constexpr uint32_t kJunk = 0xA5A5A5A5;

uint32_t ring_size(const Model& model, const ibv_cq_init_attr_ex& attr) {
  require(attr.cqe >= 1 && attr.cqe <= model.max_cqe && attr.comp_vector == 0);
  return std::bit_ceil(attr.cqe + 1);
}

bool has_timestamps(const ibv_cq_init_attr_ex& attr) {
  return (attr.wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP) != 0;
}

// Only these fields of an error completion are defined.
ibv_wc error_completion(const Model& model, uint32_t qpn, uint64_t wr_id, ibv_wc_status status) {
  ibv_wc completion;
  memset(&completion, model.junk_in_undefined_fields ? kJunk & 0xFF : 0, sizeof completion);
  if (model.junk_in_undefined_fields) completion.opcode = IBV_WC_TSO;
  completion.wr_id = wr_id;
  completion.status = status;
  completion.qp_num = qpn;
  completion.vendor_err = 0;
  return completion;
}

}  // namespace

Channel::Channel(Context& owner)
    : ibv_comp_channel{&owner.context, -1, 0},
      Resource(owner, kChannel),
      counter_(new_event_counter()),
      number_(node().new_id()) {
  fd = counter_.get();
}

uint64_t Channel::Member::waiting() const {
  return cq->ring().notification / CompletionRing::kOneEvent - delivered;
}

void Channel::add(Cq& cq) {
  const std::lock_guard lock(mutex_);
  members_.push_back({&cq, 0});
}

void Channel::remove(Cq& cq) {
  const std::lock_guard lock(mutex_);
  const auto member = std::ranges::find(members_, &cq, &Member::cq);
  if (member == members_.end()) return;
  drop_events(fd, member->waiting() - cq.ring().unsignalled_events.exchange(0));
  members_.erase(member);
}

Cq* Channel::next_event() {
  while (take_event(fd)) {
    const std::lock_guard lock(mutex_);
    for (size_t tried = 0; tried < members_.size(); ++tried) {
      Member& member = members_[++last_served_ % members_.size()];
      if (member.waiting() == 0) continue;
      ++member.delivered;
      member.cq->expect_acknowledgement();
      return member.cq;
    }
  }
  return nullptr;
}

void Channel::recover() {
  const std::lock_guard lock(mutex_);
  pollfd readable{.fd = fd, .events = POLLIN, .revents = 0};
  const auto has_event = [](const Member& member) { return member.waiting() != 0; };
  if (std::ranges::any_of(members_, has_event) && ::poll(&readable, 1, 0) == 0) add_events(fd, 1);
}

Cq::Cq(Context& owner, const ibv_cq_init_attr_ex& attr)
    : ibv_cq_ex{},
      Resource(owner, kCq),
      block_(node().arena(),
             CompletionRing::bytes_for(ring_size(model(), attr), has_timestamps(attr))),
      ring_(block_.as<CompletionRing>()) {
  if (attr.channel != nullptr) channel_.emplace(*static_cast<Channel*>(attr.channel));
  ring_.init(ring_size(model(), attr), channel_ ? (*channel_)->number() : 0, has_timestamps(attr));
  context = &owner.context;
  channel = attr.channel;
  cq_context = attr.cq_context;
  cqe = ring_.capacity();

  // The step that can fail comes first, and its result is put in place last.
  std::set<Cq*> self = {this};
  if (channel_) (*channel_)->add(*this);
  const std::lock_guard lock(node().mutex());
  node().cqs().merge(self);
}

Cq::~Cq() {
  if (channel_) (*channel_)->remove(*this);
  const std::lock_guard lock(node().mutex());
  node().cqs().erase(this);
}

void Cq::silence() {
  Resource::silence();
  if (channel_) (*channel_)->remove(*this);
}

// False for a completion that is late or repeated.
inline bool Cq::resolve(Completion completion, ibv_wc& result) {
  Qp* const qp = node().find_qp(completion.qp_index());
  if (qp == nullptr) [[unlikely]]
    return false;
  result = {};
  result.qp_num = qp->number();

  if (completion.kind() == Completion::kSent) {
    result.wr_id = qp->sends().retire(completion.ticket().record());
    result.opcode = static_cast<ibv_wc_opcode>(completion.imm());
    const bool has_length = result.opcode != IBV_WC_SEND && result.opcode != IBV_WC_RDMA_WRITE;
    result.byte_len = has_length || !model().junk_in_undefined_fields ? completion.length() : kJunk;
    return true;
  }

  ReceiveQueue& receives = qp->receives();
  if (qp->verbs().qp_type == IBV_QPT_UD) {
    const Origin origin = receives.ring().origin_of(completion);
    result.src_qp = origin.qpn;
    result.sl = origin.service_level;
    result.slid = lid_of(owner());
    result.wc_flags = origin.has_grh != 0 ? IBV_WC_GRH : 0;
  }
  if (!receives.retire(completion.ticket(), result.wr_id)) return false;
  if (completion.status() != Completion::kGood) [[unlikely]] {
    constexpr std::array kStatuses = {IBV_WC_SUCCESS, IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_PROT_ERR,
                                      IBV_WC_LOC_ACCESS_ERR};
    result = error_completion(model(), qp->number(), result.wr_id, kStatuses[completion.status()]);
    return true;
  }
  const bool was_write = completion.kind() == Completion::kWrittenWithImm;
  result.opcode = was_write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
  result.byte_len = completion.length();
  if (completion.kind() != Completion::kReceived) {
    result.imm_data = completion.imm();
    result.wc_flags |= IBV_WC_WITH_IMM;
  }
  return true;
}

int Cq::poll(int count, ibv_wc* completions, uint64_t* time) {
  int found = 0;
  {
    const base::BiasedLock::Guard guard(lock_);
    if (!backlog_.empty()) [[unlikely]]
      found = poll_backlog(count, completions, time);
    const uint64_t first = head_;
    for (; found < count && ring_.holds(head_); ++head_) {
      if (time != nullptr) *time = ring_.time_at(head_);
      found += resolve(ring_.at(head_), completions[found]) ? 1 : 0;
    }
    if (head_ != first) ring_.free_before(head_);
  }
  if (ring_.overrun.load(std::memory_order_relaxed)) [[unlikely]]
    return -EOVERFLOW;
  if (found == 0) {
    node().retry_while_polling();
    node().keys().serve_peers();
  }
  return found;
}

int Cq::poll_backlog(int count, ibv_wc* completions, uint64_t* time) {
  int found = 0;
  for (; found < count && !backlog_.empty(); backlog_.pop_front()) {
    completions[found++] = backlog_.front().completion;
    if (time != nullptr) *time = backlog_.front().time;
  }
  return found;
}

void Cq::take_into_backlog() {
  Settled& settled = backlog_.emplace_back(Settled{{}, ring_.time_at(head_)});
  if (!resolve(ring_.at(head_), settled.completion)) backlog_.pop_back();
  ring_.free_before(++head_);
}

void Cq::add_error(uint32_t qpn, uint64_t wr_id, ibv_wc_status status) {
  backlog_.push_back({error_completion(model(), qpn, wr_id, status), CompletionRing::now()});
  notify(true);
}

void Cq::remove_all_of(uint32_t qpn) {
  std::erase_if(backlog_, [&](const Settled& each) { return each.completion.qp_num == qpn; });
}

void Cq::notify(bool solicited) {
  if (ring_.fire(solicited) && channel_) add_events(channel->fd, 1);
}

void Cq::report_overrun() {
  ring_.overrun = true;
  if (overrun_reported_.exchange(true)) return;
  owner().raise(*this, {.element = {.cq = ibv_cq_ex_to_cq(this)}, .event_type = IBV_EVENT_CQ_ERR});
}

void Cq::relay_events() {
  if (ring_.overrun) report_overrun();
  if (channel_ && ring_.unsignalled_events != 0) {
    add_events(channel->fd, ring_.unsignalled_events.exchange(0));
  }
}

void Cq::recover_events() {
  relay_events();
  if (!channel_) return;
  const base::BiasedLock::Guard guard(lock_);
  if (ring_.holds(head_)) notify(false);
  (*channel_)->recover();
}

int operations::poll_cq(ibv_cq* cq, int count, ibv_wc* completions) {
  return Cq::of(cq).poll(count, completions);
}

int operations::req_notify_cq(ibv_cq* cq, int solicited_only) {
  Cq::of(cq).ring().notification |=
      solicited_only != 0 ? CompletionRing::kArmedForSolicited : CompletionRing::kArmedForAll;
  return 0;
}

ibv_comp_channel* create_comp_channel(ibv_context* context) {
  return as_verb([&]() -> ibv_comp_channel* { return new Channel(Context::usable(context)); });
}

int destroy_comp_channel(ibv_comp_channel* channel) {
  return static_cast<Channel*>(channel)->destroy();
}

ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                  int vector) {
  ibv_cq_init_attr_ex attr{};
  attr.cqe = entries;
  attr.cq_context = cq_context;
  attr.channel = channel;
  attr.comp_vector = vector;
  return as_verb([&] { return ibv_cq_ex_to_cq(new Cq(Context::usable(context), attr)); });
}

int destroy_cq(ibv_cq* cq) { return Cq::of(cq).destroy(); }

int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  if (Context::of(channel->context).disowned()) {
    errno = EIO;
    return -1;
  }
  Cq* const fired = static_cast<Channel*>(channel)->next_event();
  if (fired == nullptr) return -1;
  *cq = ibv_cq_ex_to_cq(fired);
  *cq_context = fired->cq_context;
  return 0;
}

void ack_cq_events(ibv_cq* cq, unsigned count) { Cq::of(cq).acknowledge(count); }

}  // namespace softhca
