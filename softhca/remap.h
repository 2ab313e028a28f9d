// Changing what backs the program's pages without changing what they hold.
//
// The pages hold other objects too, perhaps the C library's, so nothing here reads or writes them
// between its system calls. Those are made directly: a program's mmap hooks must not hear of them.
#pragma once

#include "softhca/memory_map.h"

namespace softhca {

// Whether the calling thread cannot run without these pages: they hold its stack or its TLS.
bool is_in_use_by_caller(Range pages);

// Copies pages to the file and maps that in their place. The caller must be alone.
bool move_to_file(Range pages, int file, uint64_t offset);

// Makes a shared mapping of the file anonymous memory again. The caller must be alone.
bool give_back(const Mapping& mapping, int file);

// Makes it a private copy of the file, losing no store of any thread. It stays a mapping of its
// own.
bool seal(const Mapping& mapping, int file);

}  // namespace softhca
