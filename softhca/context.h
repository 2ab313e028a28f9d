// An open device, and what all the objects made on one have in common.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "base/unique_fd.h"
#include "softhca/failure.h"
#include "softhca/model.h"
#include "softhca/node.h"

namespace softhca {

class Resource {
 public:
  // In the order in which a closing context destroys what the program has left.
  enum Kind { kQp, kWindow, kAddress, kRegion, kSrq, kCq, kChannel, kPd, kKinds };

  Resource(Context& owner, Kind kind);
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource();

  Context& owner() const { return owner_; }
  Node& node() const { return node_; }
  const Model& model() const { return model_; }

  // The body of every verb that destroys: refuses while the object is in use, and waits until the
  // program has acknowledged the events that it was given.
  int destroy();
  void expect_acknowledgement() { ++unacknowledged_; }
  void acknowledge(unsigned count);

 protected:
  // After this, no event that names the object is delivered.
  virtual void silence();

 private:
  friend class Context;
  template <typename T>
  friend class Use;

  Context& owner_;
  Node& node_;
  const Model& model_;
  const Kind kind_;
  Resource* newer_ = nullptr;
  Resource* older_ = nullptr;
  bool silenced_ = false;
  std::atomic<int> users_ = 0;
  std::atomic<int> unacknowledged_ = 0;
};

// A reference that keeps an object from being destroyed.
template <typename T>
class Use {
 public:
  explicit Use(T& resource) : resource_(resource) { ++resource_.users_; }
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { --resource_.users_; }

  T& operator*() const { return resource_; }
  T* operator->() const { return &resource_; }

 private:
  T& resource_;
};

class Context : public verbs_context {
 public:
  static Context& of(ibv_context* context) {
    return *static_cast<Context*>(verbs_get_ctx(context));
  }
  // Throws for a context that a fork's child has inherited.
  static Context& usable(ibv_context* context);

  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  Node& node() const { return node_; }
  const Model& model() const { return model_; }

  void raise(Resource& about, const ibv_async_event& event);
  bool next_event(ibv_async_event& event);

  // In the child of a fork, where nothing can be done with the parent's objects.
  void disown();
  bool disowned() const { return disowned_; }

 private:
  friend class Resource;
  struct Event {
    Resource* about;
    ibv_async_event event;
  };

  const Model& model_;
  base::UniqueFd event_counter_;
  bool disowned_ = false;

  // Nothing is freed under this one; see keys.h.
  std::mutex resources_mutex_;
  std::array<Resource*, Resource::kKinds> newest_ = {};
  std::mutex events_mutex_;
  std::deque<Event> events_;
  Node& node_;
};

class Pd : public ibv_pd, public Resource {
 public:
  static Pd& of(ibv_pd* pd);

  explicit Pd(Context& owner)
      : ibv_pd{&owner.context, owner.node().new_id()}, Resource(owner, kPd) {}
};

}  // namespace softhca
