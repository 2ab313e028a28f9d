#include "tests/support/check.h"

#include <stdexcept>
#include <string>

namespace tests {

void require(bool holds, const char* what, std::source_location at) {
  if (holds) return;
  throw std::runtime_error(std::string(at.file_name()) + ":" + std::to_string(at.line()) + ": " +
                           what);
}

void must(VAPI_ret_t result, std::source_location at) {
  if (result != VAPI_OK) require(false, VAPI_strerror_sym(result), at);
}

}  // namespace tests
