// Control calls fail by throwing an errno, which their entry point turns into a verbs result.
#pragma once

#include <cerrno>
#include <exception>
#include <system_error>
#include <type_traits>

#include "base/log.h"
#include "base/thread.h"

namespace softhca {

struct Failure {
  int error;
};

inline void require(bool condition, int error = EINVAL) {
  if (!condition) throw Failure{error};
}

// Passes on the result of a system call, or explains its failure and throws.
template <typename Result>
Result checked(Result result, const char* purpose) {
  if (result >= 0) return result;
  const int error = errno;
  base::log_error("softhca0 cannot %s: %m%s", purpose,
                  error == EMFILE ? "; raise the limit with `ulimit -n`" : "");
  throw Failure{error};
}

// Runs the body of a verb. One that returns a pointer gives null on failure, any other its errno.
template <typename Body>
auto as_verb(Body body) noexcept {
  const base::CancellationDeferred deferred;
  using Result = decltype(body());
  try {
    if constexpr (std::is_void_v<Result>) {
      body();
      return 0;
    } else {
      return body();
    }
  } catch (const Failure& failure) {
    errno = failure.error;
  } catch (const std::system_error& error) {
    base::log_error("softhca0 cannot start its thread (%s); raise `ulimit -u`", error.what());
    errno = error.code().value();
  } catch (const std::exception&) {
    errno = ENOMEM;
  }
  if constexpr (std::is_void_v<Result>) {
    return errno;
  } else {
    return Result{nullptr};
  }
}

}  // namespace softhca
