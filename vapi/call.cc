#include "vapi/call.h"

#include <cerrno>
#include <exception>
#include <new>
#include <system_error>

#include "base/log.h"
#include "base/thread.h"
#include "verbs_backend/failure.h"

namespace vapi {
namespace {

VAPI_ret_t result_of(int error) {
  switch (error) {
    case ENOMEM:
    case EAGAIN:
    case ENOSPC:
    case EMFILE:
    case ENFILE:
      return VAPI_EAGAIN;
    case EPERM:
    case EACCES:
      return VAPI_EPERM;
    case EOPNOTSUPP:
    case ENOSYS:
      return VAPI_ENOSYS;
    case EINVAL:
    case EHOSTUNREACH:
    case ENETUNREACH:
      return VAPI_EINVAL_PARAM;
    case ENXIO:
      return VAPI_EINVAL_HCA_ID;
    case EBUSY:
      return VAPI_EBUSY;
    case ETIMEDOUT:
      return VAPI_ETIMEOUT;
    case EIO:
    case ENODEV:
      return VAPI_EFATAL;
    default:
      return VAPI_ESYSCALL;
  }
}

VAPI_ret_t run(const char* name, absl::FunctionRef<void()> body) {
  try {
    body();
    return VAPI_OK;
  } catch (const Refusal& refusal) {
    return refusal.code;
  } catch (const verbs_backend::Failure& failure) {
    failure.explain(name);
    return result_of(failure.error());
  } catch (const std::system_error& error) {
    base::log_error("%s: cannot start a thread (%s): raise `ulimit -u`", name, error.what());
    return VAPI_EAGAIN;
  } catch (const std::bad_alloc&) {
    base::log_error("%s: the process is out of memory", name);
    return VAPI_EAGAIN;
  } catch (const std::exception& error) {
    base::log_error("%s: %s", name, error.what());
    return VAPI_EGEN;
  }
}

}  // namespace

VAPI_ret_t control_call(const char* name, Arguments arguments, absl::FunctionRef<void()> body) {
  const base::CancellationDeferred deferred;
  const VAPI_ret_t result = run(name, body);
  return base::may_trace() ? trace(name, arguments, result) : result;
}

}  // namespace vapi
