// The other end of a test, in a child process. Start it before opening the adapter.
//
//   Peer peer([](const Channel& parent) { Hca side; ... parent.exchange(qp.address) ... });
//   Hca side; ... peer.exchange(qp.address) ...
//   EXPECT_TRUE(peer.succeeds());
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>

#include "base/unique_fd.h"

namespace tests {

// Carries plain values between the two processes. A silent or dead partner ends the test.
class Channel {
 public:
  template <typename T>
  void send(const T& value) const {
    send_bytes(&value, sizeof value);
  }
  template <typename T>
  T receive() const {
    T value;
    receive_bytes(&value, sizeof value);
    return value;
  }
  template <typename T>
  T exchange(const T& mine) const {
    send(mine);
    return receive<T>();
  }
  // Returns once both sides have called it.
  void meet() const { exchange('m'); }

 protected:
  base::UniqueFd socket_;

 private:
  void send_bytes(const void* bytes, std::size_t size) const;
  void receive_bytes(void* bytes, std::size_t size) const;
};

class Peer : public Channel {
 public:
  // GoogleTest's checks work in `body`. The child dies with this object or this thread.
  explicit Peer(const std::function<void(const Channel& parent)>& body);
  ~Peer();

  pid_t pid() const { return pid_; }
  // Waits for the child's end, and says whether all its checks passed.
  [[nodiscard]] bool succeeds();
  // SIGKILL, and waits for it to take effect.
  void kill();

 private:
  pid_t pid_;
};

}  // namespace tests
