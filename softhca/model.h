// The limits and habits that the device shows: its own, or a NIC's (SOFTHCA_MODEL).
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace softhca {

struct Model {
  const char* name;
  uint32_t vendor = 0xFFFFFF;  // Stands for none, as in other software devices.
  uint32_t part = 0;
  const char* firmware = "1.0.0";

  // On RoCE the LID is 0 and every address needs a GRH.
  bool roce = false;
  bool roce_v1 = false;
  ibv_mtu mtu = IBV_MTU_4096;

  uint32_t max_wr = 8192;
  uint32_t max_sge = 32;
  uint32_t max_read_sge = 32;
  uint32_t max_inline = 1024;
  uint32_t max_cqe = 4194303;
  uint32_t max_reads_as_target = 16;
  uint32_t max_reads_as_initiator = 16;
  // A send takes this overhead plus its gather list or inline data, in whole blocks. If the queue
  // has a size in bytes, `max_wr` is not reachable with all of them.
  uint32_t send_overhead = 0;
  uint32_t send_block = 64;
  uint32_t send_queue_bytes = UINT32_MAX;

  bool has_uc = true;
  bool has_srq = true;
  bool has_sqd = true;
  bool has_atomics = true;

  int bad_send_error = EINVAL;  // For too many entries, too much inline data or too early.
  bool junk_in_undefined_fields = false;
  bool refuses_privileged_qkey = false;
  bool empty_receive_entry_is_huge = false;  // A length of 0 stands for 2 GiB.
  bool empty_read_fails = false;
};

// The model that the settings name. Throws if there is none of that name.
const Model& chosen_model();

}  // namespace softhca
