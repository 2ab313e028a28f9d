// Ownership of verbs objects.
#pragma once

#include <memory>

#include "base/log.h"

namespace verbs_backend {

template <typename T>
struct Destroyer {
  void operator()(T* object) const {
    if (destroy(object) != 0) base::log_error("the device failed to destroy an object: see dmesg");
  }
  int (*destroy)(T*) = nullptr;
};

// For example: Owned<ibv_pd>(api.alloc_pd(context), {api.dealloc_pd}).
template <typename T>
using Owned = std::unique_ptr<T, Destroyer<T>>;

}  // namespace verbs_backend
