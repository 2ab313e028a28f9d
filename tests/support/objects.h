// Regions, CQs and QPs as tests use them. They are plain values; the Hca that made them owns them.
#pragma once

#include <vapi.h>

#include <cstdint>
#include <optional>
#include <source_location>
#include <span>
#include <vector>

namespace tests {

using Entries = std::vector<VAPI_sg_lst_entry_t>;

inline constexpr VAPI_qkey_t kQkey = 0x11223344;
inline constexpr VAPI_rdma_atom_acl_t kEveryQpRight =
    VAPI_EN_REM_WRITE | VAPI_EN_REM_READ | VAPI_EN_REM_ATOMIC_OP;

inline VAPI_virt_addr_t address_of(const void* pointer) {
  return reinterpret_cast<VAPI_virt_addr_t>(pointer);
}

// Where an RDMA operation or an atomic goes.
struct Remote {
  VAPI_virt_addr_t address = 0;
  VAPI_rkey_t key = 0;
};

struct Region {
  VAPI_mr_hndl_t handle;
  VAPI_lkey_t lkey;
  VAPI_rkey_t rkey;
  std::span<std::uint8_t> bytes;

  VAPI_sg_lst_entry_t entry(std::size_t offset, std::size_t length) const;
  Entries first(std::size_t length) const { return {entry(0, length)}; }
  Entries all() const { return first(bytes.size()); }
  Remote remote(std::size_t offset = 0) const { return {address_of(bytes.data()) + offset, rkey}; }

  // Writes a pattern of non-zero bytes that depends on the seed and the position.
  void fill(unsigned seed) const;
  // Whether `length` bytes from `offset` on are the start of that pattern.
  bool holds(unsigned seed, std::size_t length, std::size_t offset = 0) const;
  bool is_zero(std::size_t offset = 0) const;
  // Reads a byte that the device may be writing.
  std::uint8_t watch(std::size_t offset) const;
};

// Where a datagram goes.
struct Destination {
  VAPI_ud_av_hndl_t address = VAPI_INVAL_HNDL;
  VAPI_qp_num_t qp = 0;
  VAPI_qkey_t qkey = kQkey;
};

// A request for the send queue. In its descriptor, whatever the request does not need is junk.
struct Send {
  VAPI_wr_id_t id = 0;
  VAPI_wr_opcode_t opcode = VAPI_SEND;
  Entries entries = {};
  Remote remote = {};
  std::optional<Destination> to = {};
  VAPI_imm_data_t immediate = 0;
  std::uint64_t compare_add = 0;
  std::uint64_t swap = 0;
  bool signalled = true;
  bool fence = false;
  bool solicited = false;

  VAPI_sr_desc_t descriptor();
};

struct Receive {
  VAPI_wr_id_t id = 0;
  Entries entries = {};
  bool signalled = true;

  VAPI_rr_desc_t descriptor();
};

struct Cq {
  VAPI_hca_hndl_t hca;
  VAPI_cq_hndl_t handle;
  VAPI_cqe_num_t size;

  // The record starts as junk, so a test can tell which fields were written.
  std::optional<VAPI_wc_desc_t> poll() const;
  // Waits for the next completion, whatever its status.
  VAPI_wc_desc_t next(std::source_location at = std::source_location::current()) const;
  // Waits for the next completion, and ends the test unless it has this id and status.
  VAPI_wc_desc_t expect(VAPI_wr_id_t id, VAPI_wc_status_t status = VAPI_SUCCESS,
                        std::source_location at = std::source_location::current()) const;
  // Waits until `count` completions are there, and takes none.
  void await(VAPI_cqe_num_t count, std::source_location at = std::source_location::current()) const;
  bool stays_empty() const;
};

// All that old programs tell each other in order to connect.
struct Address {
  IB_lid_t lid = 0;
  VAPI_qp_num_t qp = 0;
};

// The arguments of one VAPI_modify_qp.
struct Transition {
  VAPI_qp_attr_t attr;
  VAPI_qp_attr_mask_t mask;
};

// The step into `state` with just the attributes that it requires; the others are junk.
// A send waits for a receive for ever, and for a silent peer for about half a second.
Transition transition(VAPI_ts_type_t transport, VAPI_qp_state_t state, Address peer = {});

// The step into SQD that asks for VAPI_SEND_QUEUE_DRAINED.
Transition draining();

struct Qp {
  VAPI_hca_hndl_t hca;
  VAPI_qp_hndl_t handle;
  Address address;
  VAPI_ts_type_t transport;
  VAPI_qp_cap_t cap;
  Cq send_cq;
  Cq receive_cq;

  VAPI_ret_t modify(Transition step) const;
  VAPI_ret_t move_to(VAPI_qp_state_t state, Address peer = {}) const;
  // From RESET through each state up to `last`.
  void connect(Address peer = {}, VAPI_qp_state_t last = VAPI_RTS) const;
  Transition query() const;
  VAPI_qp_state_t state() const { return query().attr.qp_state; }

  VAPI_ret_t send(Send request = {}) const;
  VAPI_ret_t send_inline(Send request) const;
  VAPI_ret_t send_list(std::vector<Send> requests) const;
  VAPI_ret_t receive(Receive request = {}) const;
  VAPI_ret_t receive_list(std::vector<Receive> requests) const;
};

// Sends one message into a new receive, takes both completions and returns the receiver's.
VAPI_wc_desc_t deliver(const Qp& from, const Qp& to, const Send& send = {},
                       const Entries& into = {},
                       std::source_location at = std::source_location::current());

struct Srq {
  VAPI_hca_hndl_t hca;
  VAPI_srq_hndl_t handle;
  VAPI_srq_attr_t granted;

  VAPI_ret_t receive(Receive request = {}) const;
};

}  // namespace tests
