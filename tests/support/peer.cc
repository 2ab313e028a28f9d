#include "tests/support/peer.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "tests/support/check.h"
#include "tests/support/wait.h"

namespace tests {

void Channel::send_bytes(const void* bytes, std::size_t size) const {
  const ssize_t sent = TEMP_FAILURE_RETRY(::send(socket_.get(), bytes, size, MSG_NOSIGNAL));
  require(sent == static_cast<ssize_t>(size), "the other process has gone");
}

void Channel::receive_bytes(void* bytes, std::size_t size) const {
  pollfd readable{socket_.get(), POLLIN, 0};
  require(TEMP_FAILURE_RETRY(poll(&readable, 1, kPatience.count())) == 1,
          "the other process is silent");
  require(recv(socket_.get(), bytes, size, 0) == static_cast<ssize_t>(size),
          "the other process has gone");
}

Peer::Peer(const std::function<void(const Channel& parent)>& body) {
  int ends[2];
  require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "socketpair failed");
  std::fflush(nullptr);
  pid_ = fork();
  require(pid_ >= 0, "fork failed");
  const bool in_child = pid_ == 0;
  socket_ = base::UniqueFd(ends[in_child]);
  close(ends[!in_child]);
  if (!in_child) return;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body(*this);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in the peer: " << error.what();
  }
  std::fflush(nullptr);
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

Peer::~Peer() { kill(); }

bool Peer::succeeds() {
  int status = -1;
  if (pid_ == 0 || !eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }))
    return false;
  pid_ = 0;
  return status == 0;
}

void Peer::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

}  // namespace tests
