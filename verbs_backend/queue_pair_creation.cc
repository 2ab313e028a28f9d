// Finds the largest queue pair that the device will really grant.
//
// No query gives the inline limit or the true depth of a send queue, and a refusal does not say
// which size was wrong, so smaller ones are tried in turn.
#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "verbs_backend/queue_pair.h"

namespace verbs_backend {
namespace {

// A deeper send queue would not keep the link any busier.
constexpr std::uint32_t kDeviceSendDepth = 512;

// The limits of known NICs.
constexpr std::uint32_t kInlineSizes[] = {UINT32_MAX, 400, 220, 96, 64, 48, 0};

// Receives go first, down to the depth of the send queue.
bool make_shallower(ibv_qp_cap& cap) {
  const std::uint32_t deepest = std::max(cap.max_send_wr, cap.max_recv_wr);
  if (deepest <= kShallowestQueue) return false;
  cap.max_send_wr = std::min(cap.max_send_wr, deepest / 2);
  cap.max_recv_wr = std::min(cap.max_recv_wr, deepest / 2);
  return true;
}

// Calls `attempt` with less and less until it throws no more, and returns what that call was given.
template <typename Attempt>
ibv_qp_cap find_largest(const ibv_qp_cap& wanted, Attempt attempt) {
  std::optional<Failure> refusal;
  std::optional<std::uint32_t> tried;
  for (const std::uint32_t limit : kInlineSizes) {
    ibv_qp_cap cap = wanted;
    cap.max_inline_data = std::min(wanted.max_inline_data, limit);
    if (std::exchange(tried, cap.max_inline_data) == cap.max_inline_data) continue;
    do {
      try {
        attempt(cap);
        return cap;
      } catch (const Failure& failure) {
        if (!may_be_too_large(failure.error())) throw;
        refusal = failure;
      }
    } while (make_shallower(cap));
  }
  throw Failure(*refusal);
}

}  // namespace

void QueuePair::Created::attempt(Device& device, const Options& options, const ibv_qp_cap& cap) {
  send_claim.reset();
  receive_claim.reset();
  ibv_qp_init_attr attr{};
  attr.qp_context = reinterpret_cast<void*>(options.tag);
  attr.qp_type = options.type;
  attr.cap = cap;

  CompletionQueue::Need need{cap.max_recv_wr};
  if (const SharedReceiveQueue* const shared = options.shared_receives) {
    attr.srq = shared->verbs();
    need = {0, shared, shared->device_depth()};
  }
  // On one CQ, both queues use the same link, which keeps their completions in order.
  if (options.send_cq == options.receive_cq) {
    need.entries += cap.max_send_wr;
  } else {
    send_claim.emplace(*options.send_cq, CompletionQueue::Need{cap.max_send_wr});
  }
  attr.recv_cq = receive_claim.emplace(*options.receive_cq, need).verbs();
  attr.send_cq = send_claim ? send_claim->verbs() : attr.recv_cq;

  errno = 0;
  qp = {device.api().create_qp(options.pd, &attr), {device.api().destroy_qp}};
  if (!qp) throw Failure::from_errno("ibv_create_qp");
}

QueuePair::Created::Created(Device& device, const Options& options) : capacity(options.capacity) {
  const ibv_device_attr& limits = device.attributes();
  const SharedReceiveQueue* const shared = options.shared_receives;
  capacity.max_send_sge = std::min(capacity.max_send_sge, device.max_list_entries());
  capacity.max_recv_sge = std::min(capacity.max_recv_sge, device.max_list_entries());
  if (shared != nullptr) capacity.max_recv_wr = capacity.max_recv_sge = 0;

  ibv_qp_cap wanted = capacity;
  wanted.max_send_wr = std::clamp(capacity.max_send_wr, 1U,
                                  std::min<std::uint32_t>(kDeviceSendDepth, limits.max_qp_wr));
  if (shared == nullptr)
    wanted.max_recv_wr = device.receive_depth(capacity.max_recv_wr, limits.max_qp_wr);
  const ibv_qp_cap held =
      find_largest(wanted, [&](const ibv_qp_cap& cap) { attempt(device, options, cap); });

  capacity.max_inline_data = held.max_inline_data;
  send_shape = {capacity.max_send_wr, held.max_send_wr,
                std::max(capacity.max_send_sge * sizeof(ibv_sge),
                         sizeof(ibv_sge) + capacity.max_inline_data)};
  receive_shape = {capacity.max_recv_wr, std::max(held.max_recv_wr, 1U),
                   capacity.max_recv_sge * sizeof(ibv_sge)};
  if (held.max_send_wr < capacity.max_send_wr || held.max_recv_wr < capacity.max_recv_wr) {
    base::log_info(
        "of a queue pair's %u sends and %u receives, the device holds %u and %u, and the rest wait "
        "in software",
        capacity.max_send_wr, capacity.max_recv_wr, held.max_send_wr, held.max_recv_wr);
  }
}

}  // namespace verbs_backend
