// The socket between a node that sends and a node that is sent to. It carries no data: only
// descriptors, a doorbell and, by closing, the news of a death.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "base/unique_fd.h"
#include "softhca/arena.h"

namespace softhca {

struct Message {
  enum Kind : uint32_t {
    kHello,     // First, each way. Brings the memory file and a file of the process's /proc.
    kDoorbell,  // To the target: look at your flags, and send me this channel if it is not 0.
    kChannel,   // To the sender: the eventfd of a completion channel.
    kSweep,     // To the sender: shared pages have been given back, so unmap them.
  };

  uint32_t version = kProtocolVersion;
  Kind kind = kHello;
  uint32_t number = 0;  // A slot or a channel.
  uint32_t reserved = 0;
  pid_t process = 0;  // The writer, as its own PID namespace numbers it.
  pid_t thread = 0;
  uint64_t id_address = 0;  // Where the writer has its SharedHeader::id, to try kernel copy on.
};

// A change that trips this needs a new kProtocolVersion too.
static_assert(sizeof(Message) == 32 && sizeof(SharedQp) == 192 && sizeof(QpTerms) == 48 &&
              sizeof(SharedExtent) == 24);

class Link {
 public:
  struct Received {
    Message message;
    std::array<base::UniqueFd, 2> files;
  };

  explicit Link(base::UniqueFd socket) : socket_(std::move(socket)) {}
  virtual ~Link() = default;

  int socket() const { return socket_.get(); }
  // Only after the other end's hello.
  ArenaView& arena() { return *arena_; }

  // Never waits: a full socket already holds enough to wake its reader. Skips negative files.
  void send(Message message, std::initializer_list<int> files = {}) const;
  // Nothing if no message waits. Throws when the link is over.
  std::optional<Received> receive() const;

  // In the child of a fork, whose copies would keep the parent's links alive.
  virtual void close_files();

 protected:
  std::optional<ArenaView> arena_;

 private:
  base::UniqueFd socket_;
};

}  // namespace softhca
