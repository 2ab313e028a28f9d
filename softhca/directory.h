// How one user's processes find each other with no daemon and no file: by abstract socket names.
//
// Anybody can bind any abstract name, so ours end in a random part that cannot be taken first.
// They are found by listing, and believed only once the kernel says whose they are.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>

#include "base/unique_fd.h"

namespace softhca::directory {

// A socket that holds a name under `topic` for as long as it is open.
struct Notice {
  explicit Notice(const std::string& topic);

  std::string name;
  base::UniqueFd socket;
};

// The names that begin with `topic`, whoever holds them.
std::set<std::string> list(const std::string& topic);

// A listening notice for a slot that no other process of this user has.
struct Listener {
  uint32_t slot;
  Notice notice;
};
Listener claim_slot();

// A non-blocking connection to the process in a slot, or none if there is no such process.
base::UniqueFd dial(uint32_t slot);

bool is_same_user(int socket);
// 0 if the other end is in a PID namespace that this one cannot see.
pid_t process_of(int socket);

// The same for all processes that can reach each other, and different elsewhere.
uint64_t fabric_id();

}  // namespace softhca::directory
