#include "base/os/threads.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace nybble::os {

bool is_this_thread(ThreadHandle thread) { return pthread_equal(thread, pthread_self()) != 0; }

int process_id() { return getpid(); }

// glibc has had gettid() only since 2.30.
int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

bool start_quiet_thread(const char* name, size_t stack_bytes, void* (*work)(void*),
                        void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes != 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  sigset_t all;
  sigset_t usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, work, argument);
  pthread_sigmask(SIG_SETMASK, &usual, nullptr);
  pthread_attr_destroy(&attributes);
  if (error != 0) return false;
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return true;
}

void give_way(int niceness) {
  const sched_param no_priority{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
  setpriority(PRIO_PROCESS, thread_id(), getpriority(PRIO_PROCESS, getpid()) + niceness);
}

CpuSet CpuSet::of_this_thread() {
  CpuSet set;
  sched_getaffinity(0, sizeof set.cpus_, &set.cpus_);
  return set;
}

CpuSet CpuSet::of_main_thread() {
  CpuSet set;
  sched_getaffinity(getpid(), sizeof set.cpus_, &set.cpus_);
  return set;
}

void wait_on(const std::atomic<uint32_t>& word, uint32_t value,
             std::optional<std::chrono::milliseconds> limit) {
  const int64_t milliseconds = limit ? limit->count() : 0;
  const timespec time{milliseconds / 1000, milliseconds % 1000 * 1'000'000};
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, limit ? &time : nullptr);
}

void wake_one(const std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace nybble::os
