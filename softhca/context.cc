#include "softhca/context.h"

#include <cstring>

#include "softhca/cq.h"
#include "softhca/event_counter.h"
#include "softhca/operations.h"
#include "softhca/qp.h"
#include "softhca/softhca.h"
#include "softhca/srq.h"

namespace softhca {

Resource::Resource(Context& owner, Kind kind)
    : owner_(owner), node_(owner.node()), model_(owner.model()), kind_(kind) {
  const std::lock_guard lock(owner.resources_mutex_);
  older_ = std::exchange(owner.newest_[kind], this);
  if (older_ != nullptr) older_->newer_ = this;
}

Resource::~Resource() {
  const std::lock_guard lock(owner_.resources_mutex_);
  (newer_ != nullptr ? newer_->older_ : owner_.newest_[kind_]) = older_;
  if (older_ != nullptr) older_->newer_ = newer_;
}

int Resource::destroy() {
  return as_verb([this] {
    require(!owner_.disowned(), EIO);
    require(users_ == 0, EBUSY);
    if (kind_ == kQp || kind_ == kSrq || kind_ == kCq) silence();
    while (const int count = unacknowledged_) unacknowledged_.wait(count);
    delete this;
  });
}

void Resource::acknowledge(unsigned count) {
  unacknowledged_ -= static_cast<int>(count);
  unacknowledged_.notify_all();
}

void Resource::silence() {
  const std::lock_guard lock(owner_.events_mutex_);
  silenced_ = true;
  const auto is_mine = [this](const Context::Event& event) { return event.about == this; };
  drop_events(owner_.event_counter_.get(), std::erase_if(owner_.events_, is_mine));
}

Context& Context::usable(ibv_context* context) {
  require(!of(context).disowned(), EIO);
  return of(context);
}

Context::Context()
    : verbs_context{},
      model_(chosen_model()),
      event_counter_(new_event_counter()),
      node_(Node::join(*this)) {
  sz = sizeof(verbs_context);
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  context.device = device();
  context.cmd_fd = -1;
  context.async_fd = event_counter_.get();
  context.num_comp_vectors = 1;

  context.ops.post_send = operations::post_send;
  context.ops.post_recv = operations::post_recv;
  context.ops.post_srq_recv = operations::post_srq_recv;
  context.ops.poll_cq = operations::poll_cq;
  context.ops.req_notify_cq = operations::req_notify_cq;
  context.ops.alloc_mw = operations::alloc_mw;
  context.ops.bind_mw = operations::bind_mw;
  context.ops.dealloc_mw = operations::dealloc_mw;
  query_port = operations::query_port;
  query_device_ex = operations::query_device_ex;
  create_cq_ex = operations::create_cq_ex;
  create_qp_ex = operations::create_qp_ex;
  create_srq_ex = operations::create_srq_ex;
  advise_mr = operations::advise_mr;
}

Context::~Context() {
  for (Resource*& newest : newest_) {
    while (newest != nullptr) delete newest;
  }
  Node::leave(*this);
}

void Context::disown() {
  disowned_ = true;
  const auto refuse_post = [](auto*, auto* request, auto** bad_request) {
    *bad_request = request;
    return EIO;
  };
  context.ops.post_send = refuse_post;
  context.ops.post_recv = refuse_post;
  context.ops.post_srq_recv = refuse_post;
  context.ops.poll_cq = [](ibv_cq*, int, ibv_wc*) { return -EIO; };
  context.ops.req_notify_cq = [](ibv_cq*, int) { return EIO; };
}

void Context::raise(Resource& about, const ibv_async_event& event) {
  as_verb([&] {
    const std::lock_guard lock(events_mutex_);
    if (about.silenced_) return;
    events_.push_back({&about, event});
    add_events(event_counter_.get(), 1);
  });
}

bool Context::next_event(ibv_async_event& event) {
  while (take_event(event_counter_.get())) {
    const std::lock_guard lock(events_mutex_);
    if (events_.empty()) continue;
    event = events_.front().event;
    events_.front().about->expect_acknowledgement();
    events_.pop_front();
    return true;
  }
  return false;
}

Pd& Pd::of(ibv_pd* pd) {
  Context::usable(pd->context);
  return *static_cast<Pd*>(pd);
}

ibv_device* device() {
  static constinit ibv_device the_device = {._ops = {},
                                            .node_type = IBV_NODE_CA,
                                            .transport_type = IBV_TRANSPORT_IB,
                                            .name = "softhca0",
                                            .dev_name = "softhca0",
                                            .dev_path = {},
                                            .ibdev_path = {}};
  return &the_device;
}

ibv_context* open_device(ibv_device* wanted) {
  return as_verb([&] {
    require(wanted == device(), ENODEV);
    return &(new Context)->context;
  });
}

int close_device(ibv_context* context) {
  return as_verb([&] { delete &Context::usable(context); }) == 0 ? 0 : -1;
}

int get_async_event(ibv_context* context, ibv_async_event* event) {
  if (as_verb([&] { Context::usable(context); }) != 0) return -1;
  return Context::of(context).next_event(*event) ? 0 : -1;
}

void ack_async_event(ibv_async_event* event) {
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
      return Cq::of(event->element.cq).acknowledge(1);
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return Srq::of(event->element.srq).acknowledge(1);
    default:
      return Qp::of(event->element.qp).acknowledge(1);
  }
}

ibv_pd* alloc_pd(ibv_context* context) {
  return as_verb([&]() -> ibv_pd* { return new Pd(Context::usable(context)); });
}

int dealloc_pd(ibv_pd* pd) { return static_cast<Pd*>(pd)->destroy(); }

}  // namespace softhca
