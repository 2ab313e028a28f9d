// VAPI_LOG=trace: one line for each call, with the arguments that mean something and the result.
#pragma once

#include <vapi.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace vapi {

class Line {
 public:
  // What does not fit is cut off.
  [[gnu::format(printf, 2, 3)]] void add(const char* format, ...);
  const char* text() const { return text_; }

 private:
  char text_[900] = "";
  std::size_t length_ = 0;
};

// Attributes, of which only those in the mask are set.
struct MaskedAttributes {
  const VAPI_qp_attr_t* attr;
  const VAPI_qp_attr_mask_t* mask;
};

void describe(Line& line, std::uint64_t number);
void describe(Line& line, const void* pointer);
void describe(Line& line, const IB_gid_t& gid);
void describe(Line& line, const MaskedAttributes& attributes);
void describe(Line& line, const VAPI_hca_port_t& port);
void describe(Line& line, const VAPI_ud_av_t& address);
void describe(Line& line, const VAPI_qp_cap_t& capacity);
void describe(Line& line, const VAPI_qp_init_attr_t& attr);
void describe(Line& line, const VAPI_qp_prop_t& properties);
void describe(Line& line, const VAPI_srq_attr_t& attr);
void describe(Line& line, const VAPI_mr_t& region);
void describe(Line& line, const VAPI_mw_bind_t& binding);
void describe(Line& line, const VAPI_sr_desc_t& send);
void describe(Line& line, const VAPI_rr_desc_t& receive);
void describe(Line& line, const VAPI_wc_desc_t& completion);

// An argument that the call reads, or writes if it succeeds. Nothing is read unless it is traced.
struct Pointee {
  const void* address;
  void (*describe)(Line& line, const void* address);
  bool is_output;
};

template <typename T>
Pointee in(const T* value) {
  return {value, [](Line& line, const void* at) { describe(line, *static_cast<const T*>(at)); },
          false};
}

template <typename T>
Pointee out(const T* value) {
  return {value, in(value).describe, true};
}

Pointee hca_name(const char* id);

struct Argument {
  Argument(const char* label, std::uint64_t number) : name(label), value(number) {}
  Argument(const char* label, Pointee pointer) : name(label), pointee(pointer) {}

  const char* name;
  std::uint64_t value = 0;
  Pointee pointee{};
};

using Arguments = std::initializer_list<Argument>;

// Returns `result`.
[[gnu::cold]] VAPI_ret_t trace(const char* name, Arguments arguments, VAPI_ret_t result);

}  // namespace vapi
