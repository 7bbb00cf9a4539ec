// What the standard library's threads lack.
#pragma once

#include <pthread.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

namespace nybble::os {

using ThreadHandle = pthread_t;
bool is_this_thread(ThreadHandle thread);
int process_id();
int thread_id();

// A pointer for each thread, at first null. The first use of a thread_local may abort for lack of
// memory, and this cannot.
class ThreadSlot {
 public:
  ThreadSlot() { pthread_key_create(&key_, nullptr); }

  void* get() const { return pthread_getspecific(key_); }
  bool set(const void* value) const { return pthread_setspecific(key_, value) == 0; }

 private:
  pthread_key_t key_{};
};

// A detached thread that takes none of the host's signals. With a stack size of 0 it has the usual
// one. False if the system refuses.
bool start_quiet_thread(const char* name, size_t stack_bytes, void* (*work)(void*), void* argument);
// The calling thread preempts nobody when it wakes, and is so much nicer than its process.
void give_way(int niceness);

// The cores that a thread may run on.
class CpuSet {
 public:
  // Both are empty if the machine has more than a mask can hold.
  static CpuSet of_this_thread();
  static CpuSet of_main_thread();

  int count() const { return CPU_COUNT(&cpus_); }
  void add(const CpuSet& other) { CPU_OR(&cpus_, &cpus_, &other.cpus_); }
  void remove(int cpu) { CPU_CLR(cpu, &cpus_); }
  bool confine_this_thread() const { return sched_setaffinity(0, sizeof cpus_, &cpus_) == 0; }

 private:
  cpu_set_t cpus_{};
};

inline int current_cpu() { return sched_getcpu(); }

// Sleeps while the word has that value. It may return early.
void wait_on(const std::atomic<uint32_t>& word, uint32_t value,
             std::optional<std::chrono::milliseconds> limit);
void wake_one(const std::atomic<uint32_t>& word);

}  // namespace nybble::os
