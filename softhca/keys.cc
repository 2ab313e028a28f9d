#include "softhca/keys.h"

#include <sys/mman.h>

namespace softhca {

Keys::Keys(Arena& arena, Traffic& traffic)
    : wanted_key_(arena.header().wanted_key),
      arena_(arena),
      traffic_(traffic),
      entries_(arena, arena.header().keys),
      pages_(arena, traffic) {
  entries_.acquire();  // No key is 0.
}

uint32_t Keys::add(const Grant& grant) {
  const bool writable = (grant.rights & IBV_ACCESS_LOCAL_WRITE) != 0;
  require(protection_.allows(grant.range, writable ? PROT_READ | PROT_WRITE : PROT_READ), EFAULT);

  const std::lock_guard lock(mutex_);
  const uint32_t index = entries_.acquire();
  const uint32_t previous = entries_[index].key();
  const uint32_t tag = (previous != 0 ? previous + 1 : first_tag_) % (1U << kKeyTagBits);
  const uint32_t key = index << kKeyTagBits | tag;
  publish(key, grant);
  return key;
}

void Keys::publish(uint32_t key, const Grant& grant) {
  SharedKey& entry = entries_[key >> kKeyTagBits];
  entry.pd = grant.pd;
  entry.iova = grant.iova;
  entry.address = grant.range.begin;
  entry.length = grant.range.size();
  entry.remote_user.store(kNobody, std::memory_order_relaxed);
  entry.local_user.store(kNobody, std::memory_order_relaxed);
  entry.patience.store(pages_.patience_for(grant.range), std::memory_order_relaxed);
  entry.times_wanted = 0;
  entry.grant.store(uint64_t{key} << 32 | grant.rights, std::memory_order_release);
}

void Keys::replace(uint32_t old_key, uint32_t new_key, const Grant& grant) {
  const std::lock_guard lock(mutex_);
  revoke(entries_[old_key >> kKeyTagBits]);
  publish(new_key, grant);
}

void Keys::remove(uint32_t key) {
  const std::lock_guard lock(mutex_);
  revoke(entries_[key >> kKeyTagBits]);
  entries_.release(key >> kKeyTagBits);
}

void Keys::revoke(SharedKey& entry) {
  entry.grant = uint64_t{entry.key()} << 32;
  if (const uint32_t user = entry.local_user; user != kNobody) traffic_.await_own(user);
  if (const uint32_t user = entry.remote_user; user != kNobody) {
    const bool kernel_copy_only = !arena_.header().has_extent(entry.extent);
    const Traffic::Stragglers stragglers = traffic_.await_visitors(
        {.sender = user, .lost = entry.range(), .fenced = kernel_copy_only});
    pages_.withdraw(stragglers.touching.intersection(entry.range()));
  }
  pages_.release(entry);
}

void Keys::withdraw_shared_pages(Range range) {
  const std::lock_guard lock(mutex_);
  pages_.withdraw(range);
}

void Keys::share_wanted_region() {
  const int caller_errno = errno;
  as_verb([this] {
    const std::lock_guard lock(mutex_);
    const uint32_t key = wanted_key_.exchange(0);
    SharedKey* const entry = arena_.find_key(key);
    if (entry != nullptr && entry->key() == key && (entry->grant & SharedKey::kRemoteUse) != 0) {
      pages_.share(*entry);
    }
  });
  errno = caller_errno;
}

void Keys::before_fork() {
  const base::CancellationDeferred deferred;
  mutex_.lock();
  pages_.withdraw(kAllAddresses);
}

}  // namespace softhca
