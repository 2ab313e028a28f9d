// Mutexes between processes that may die holding them. Nobody ever waits for one.
#pragma once

#include <pthread.h>

#include <cerrno>

namespace softhca {

inline void init_shared_mutex(pthread_mutex_t& mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

class TryLock {
 public:
  explicit TryLock(pthread_mutex_t& mutex) : mutex_(mutex), result_(pthread_mutex_trylock(&mutex)) {
    if (inherited()) pthread_mutex_consistent(&mutex);
  }
  TryLock(const TryLock&) = delete;
  TryLock& operator=(const TryLock&) = delete;
  ~TryLock() {
    if (held()) pthread_mutex_unlock(&mutex_);
  }

  bool held() const { return result_ == 0 || inherited(); }
  // The previous holder died with it.
  bool inherited() const { return result_ == EOWNERDEAD; }

 private:
  pthread_mutex_t& mutex_;
  const int result_;
};

}  // namespace softhca
