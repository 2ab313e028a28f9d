// Reads a file of /proc by lines without touching the heap, for callers that hold the memory lock.
#pragma once

#include <fcntl.h>

#include <array>
#include <climits>
#include <cstring>
#include <string_view>

#include "base/unique_fd.h"

namespace softhca {

class ProcFile {
 public:
  explicit ProcFile(const char* path, int directory = AT_FDCWD)
      : fd_(openat(directory, path, O_RDONLY | O_CLOEXEC)) {}

  int fd() const { return fd_.get(); }

  // The line stays valid until the next call. One longer than the buffer comes in pieces.
  bool next(std::string_view& line) {
    size_t newline = 0;
    while ((newline = unread_.find('\n')) == std::string_view::npos && refill()) {
    }
    line = unread_.substr(0, newline);
    unread_.remove_prefix(std::min(line.size() + 1, unread_.size()));
    return newline != std::string_view::npos || !line.empty();
  }

  // Whether the file ended, as opposed to failing to open or to be read.
  bool ended() const { return last_read_ == 0; }

 private:
  bool refill() {
    const size_t kept = unread_.size();
    if (kept != 0) memmove(buffer_.data(), unread_.data(), kept);
    last_read_ = read(fd(), buffer_.data() + kept, buffer_.size() - kept);
    unread_ = {buffer_.data(), kept + std::max<ssize_t>(last_read_, 0)};
    return last_read_ > 0;
  }

  base::UniqueFd fd_;
  std::array<char, 2 * PATH_MAX> buffer_;
  std::string_view unread_;
  ssize_t last_read_ = -1;
};

}  // namespace softhca
