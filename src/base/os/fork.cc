#include "base/os/fork.h"

#include <pthread.h>

#include <array>

#include "base/thread_lane.h"

namespace nybble {
namespace {

// The holder of any ForkSafeMutex shares its lane's gate, and fork() takes them all. A gate prefers
// the holders, so they may nest.
struct alignas(64) Gate {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
};
constinit std::array<Gate, kThreadLanes> gates;
uint32_t depth = 0;

[[gnu::constructor]] void watch_forks() {
  pthread_atfork(
      [] {
        for (Gate& gate : gates) pthread_rwlock_wrlock(&gate.lock);
      },
      [] {
        for (Gate& gate : gates) pthread_rwlock_unlock(&gate.lock);
      },
      [] {
        gates = {};  // Their owner was a thread of the parent.
        ++depth;
      });
}

}  // namespace

uint32_t fork_depth() { return depth; }

void around_forks(void (*before)(), void (*after)()) {
  if (pthread_atfork(before, after, nullptr) != 0) throw std::bad_alloc();
}

void ForkSafeMutex::lock() {
  const size_t lane = thread_lane();
  pthread_rwlock_rdlock(&gates[lane].lock);
  mutex_.lock();
  lane_ = lane;
}

bool ForkSafeMutex::try_lock() {
  const size_t lane = thread_lane();
  pthread_rwlock_rdlock(&gates[lane].lock);
  if (!mutex_.try_lock()) {
    pthread_rwlock_unlock(&gates[lane].lock);
    return false;
  }
  lane_ = lane;
  return true;
}

void ForkSafeMutex::unlock() {
  const size_t lane = lane_;
  mutex_.unlock();
  pthread_rwlock_unlock(&gates[lane].lock);
}

}  // namespace nybble
