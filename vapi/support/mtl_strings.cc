// The texts of libmtl_common: results and file names.
#include <mtl_common.h>

#include <cstring>

#include "base/raw_enum.h"
#include "vapi/names/name_table.h"

namespace vapi {
namespace {

constexpr Name kResults[] = {
    VAPI_NAME(MT_OK, "The call succeeded"),
    VAPI_NAME(MT_ERROR, "The call failed"),
    VAPI_NAME(MT_ENOINIT, "The module is not initialised"),
    VAPI_NAME(MT_EINVAL, "An argument is not valid"),
    VAPI_NAME(MT_ENORSC, "The resource does not exist"),
    VAPI_NAME(MT_EPERM, "The operation is not permitted"),
    VAPI_NAME(MT_ENOSYS, "The operation is not supported"),
    VAPI_NAME(MT_EAGAIN, "Out of resources for now"),
    VAPI_NAME(MT_EALIGN, "The address is not aligned"),
    VAPI_NAME(MT_EDEADLK, "The call would deadlock"),
    VAPI_NAME(MT_ENOENT, "No such file or entry"),
    VAPI_NAME(MT_EACCES, "Access denied"),
    VAPI_NAME(MT_EINTR, "A signal ended the call"),
    VAPI_NAME(MT_ESTATE, "The state does not allow this"),
    VAPI_NAME(MT_ESYSCALL, "A system call failed"),
    VAPI_NAME(MT_ETIMEDOUT, "The time ran out"),
    VAPI_NAME(MT_SYS_EINVAL, "The system refused an argument"),
    VAPI_NAME(MT_ENOMOD, "The module is not loaded"),
    VAPI_NAME(MT_EKMALLOC, "Out of kernel memory"),
    VAPI_NAME(MT_ENOMEM, "No memory is mapped there"),
    VAPI_NAME(MT_EMALLOC, "Out of memory"),
    VAPI_NAME(MT_EFAULT, "The address is not valid"),
    VAPI_NAME(MT_ENODEV, "No such device"),
    VAPI_NAME(MT_EBUSY, "The device is busy"),
    VAPI_NAME(MT_EBUSBUSY, "The bus is busy"),
    VAPI_NAME(MT_EI2CNACK, "The I2C device did not acknowledge"),
    VAPI_NAME(MT_EI2PINHI, "An I2C line is stuck high"),
    VAPI_NAME(MT_EI2TOUT, "The I2C device did not answer in time"),
};

const Name& name_of(const call_result_t& result) {
  static constexpr Name kUnknown{0, "MT_UNKNOWN_ERROR", "Unknown error"};
  return find_name(kResults, static_cast<int>(base::raw(result)), kUnknown);
}

}  // namespace
}  // namespace vapi

const char* mtl_strerror(call_result_t errnum) { return vapi::name_of(errnum).meaning; }

const char* mtl_strerror_sym(call_result_t errnum) { return vapi::name_of(errnum).symbol; }

const char* mtl_basename(const char* filename) {
  if (filename == nullptr) return "";
  const char* slash = std::strchr(filename, '/');
  return slash == nullptr ? filename : slash + 1;
}
