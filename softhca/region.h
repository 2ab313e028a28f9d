// Memory regions and windows.
#pragma once

#include <mutex>
#include <optional>

#include "softhca/context.h"

namespace softhca {

class Region : public ibv_mr, public Resource {
 public:
  Region(Pd& pd, void* address, size_t length, uint64_t iova, uint32_t access);
  ~Region() override;

  uint64_t iova() const { return iova_; }
  uint32_t access() const { return access_; }

 private:
  const Use<Pd> pd_;
  const uint64_t iova_;
  const uint32_t access_;
};

class Window : public ibv_mw, public Resource {
 public:
  explicit Window(Pd& pd);
  ~Window() override;

  // Revokes the present key. False, with nothing changed, if the region does not allow the binding.
  bool bind(const ibv_pd& qp_pd, uint32_t new_key, const ibv_mw_bind_info& binding);

 private:
  const Use<Pd> pd_;
  std::mutex mutex_;
  uint32_t key_;  // `rkey` is the program's to change.
  std::optional<Use<Region>> region_;
};

}  // namespace softhca
