#include "base/fork.h"

#include <pthread.h>

namespace nybble {
namespace {

// Shared by the holders of every ForkSafeMutex. It prefers them to fork(), so they may nest.
pthread_rwlock_t no_fork = PTHREAD_RWLOCK_INITIALIZER;
uint32_t depth = 0;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork([] { pthread_rwlock_wrlock(&no_fork); }, [] { pthread_rwlock_unlock(&no_fork); },
                 [] {
                   no_fork = PTHREAD_RWLOCK_INITIALIZER;  // Its owner was a thread of the parent.
                   ++depth;
                 });
}

}  // namespace

uint32_t fork_depth() { return depth; }

void ForkSafeMutex::lock() {
  pthread_rwlock_rdlock(&no_fork);
  mutex_.lock();
}

void ForkSafeMutex::unlock() {
  mutex_.unlock();
  pthread_rwlock_unlock(&no_fork);
}

}  // namespace nybble
