// How a control call of the backend fails.
#pragma once

#include <cerrno>
#include <exception>

namespace verbs_backend {

class Failure : public std::exception {
 public:
  // `action` is a literal. Pass null if the cause has been logged already.
  Failure(int error, const char* action) : error_(error), action_(action) {}

  // Some providers return null and leave errno at 0.
  static Failure from_errno(const char* action) { return {errno != 0 ? errno : ENOMEM, action}; }

  int error() const { return error_; }
  const char* what() const noexcept override { return action_ != nullptr ? action_ : "see above"; }

  // Logs the cause and the cure.
  void explain(const char* caller) const;

 private:
  int error_;
  const char* action_;
};

// A provider returns an errno, its negative, or -1 with errno set.
int error_of(int result);

inline void check(int result, const char* action) {
  if (result != 0) throw Failure(error_of(result), action);
}

// Whether a smaller queue might be granted where creation failed like this.
inline bool may_be_too_large(int error) { return error == 0 || error == EINVAL || error == ENOMEM; }

void make_nonblocking(int fd);

}  // namespace verbs_backend
