#include "softhca/model.h"

#include <array>

#include "base/settings.h"
#include "softhca/failure.h"

namespace softhca {
namespace {

// The figures are those of rdma-core's providers and of the Linux drivers.
constexpr Model kMlx5 = {
    .name = "mlx5",
    .vendor = 0x02c9,
    .part = 4119,
    .firmware = "16.35.2000",
    .max_wr = 32768,
    .max_sge = 30,
    .max_read_sge = 30,
    .max_inline = 828,
    .send_overhead = 192,
    .send_queue_bytes = 32768 * 64,
    .has_sqd = false,
    .bad_send_error = ENOMEM,
    .junk_in_undefined_fields = true,
    .refuses_privileged_qkey = true,
    .empty_receive_entry_is_huge = true,
};

constexpr Model on_roce(Model model, const char* name) {
  model.name = name;
  model.roce = true;
  model.roce_v1 = true;
  model.mtu = IBV_MTU_1024;
  return model;
}

constexpr std::array kModels = {
    Model{.name = "none"},
    kMlx5,
    on_roce(kMlx5, "mlx5-roce"),
    Model{
        .name = "mlx4",
        .vendor = 0x02c9,
        .part = 4099,
        .firmware = "2.42.5000",
        .max_wr = 16351,
        .max_read_sge = 30,
        .max_inline = 956,
        .max_reads_as_initiator = 128,
        .send_overhead = 48,
        .bad_send_error = ENOMEM,
        .junk_in_undefined_fields = true,
        .refuses_privileged_qkey = true,
        .empty_receive_entry_is_huge = true,
        .empty_read_fails = true,
    },
    Model{
        .name = "irdma-roce",
        .vendor = 0x8086,
        .part = 0x1592,
        .firmware = "1.60",
        .roce = true,
        .mtu = IBV_MTU_1024,
        .max_wr = 4063,
        .max_sge = 13,
        .max_read_sge = 13,
        .max_inline = 101,
        .max_cqe = 1048575,
        .send_overhead = 16,
        .send_block = 32,
        .send_queue_bytes = 16384 * 32,
        .has_uc = false,
        .has_srq = false,
        .has_atomics = false,
        .junk_in_undefined_fields = true,
        .refuses_privileged_qkey = true,
    },
};

}  // namespace

const Model& chosen_model() {
  const std::string name = base::setting("SOFTHCA_MODEL").value_or(kModels.front().name);
  std::string known;
  for (const Model& model : kModels) {
    if (base::equals_ignoring_case(name, model.name)) return model;
    known += std::string(known.empty() ? "" : ", ") + model.name;
  }
  base::log_error("SOFTHCA_MODEL=%s is not a model; use one of %s", name.c_str(), known.c_str());
  throw Failure{EINVAL};
}

}  // namespace softhca
