// The process is the host's.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "base/error.h"
#include "base/os/libraries.h"
#include "net/processes.h"
#include "net/sockets.h"

namespace nybble::net {
namespace {

using Manners = Processes;
OVER_TRANSPORTS(Manners, "sm", "tcp");

std::vector<std::string> state_of_host() {
  std::vector<std::string> state;
  for (char** entry = environ; *entry != nullptr; ++entry) state.emplace_back(*entry);
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number < 32; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    state.push_back(fmt::format("signal {}: {} {}", number, sigismember(&blocked, number),
                                reinterpret_cast<void*>(action.sa_handler)));
  }
  // UCX hooks a function by rewriting its first instructions.
  void* libc = os::loaded_library("libc.so.6");
  for (const char* name : {"mmap", "munmap", "madvise", "brk", "malloc", "free"})
    state.emplace_back(static_cast<const char*>(dlsym(libc, name)), 16);
  return state;
}

TEST_P(Manners, LeaveSignalsFunctionsAndTheEnvironmentAlone) {
  run_unjoined(2, [](Process& self) {
    EXPECT_EQ(os::loaded_library("libucs.so.0"), nullptr);
    const std::vector<std::string> before = state_of_host();
    self.join();
    swap_patterns(*self.meet(0), self.index, 1 - self.index, 1 << 20);
    EXPECT_EQ(state_of_host(), before);
    for (const sockaddr_in& address : own_listeners()) EXPECT_TRUE(is_loopback(address));

    // Any thread of ours that took this would end the process.
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    kill(getpid(), SIGUSR1);
  });
}

TEST_P(Manners, NeedNoLibraryOfTheMachinesUcx) {
  run(2, [](Process&) {
    std::ifstream mappings("/proc/self/maps");
    for (std::string line; std::getline(mappings, line);) {
      if (line.find("/libuc") == std::string::npos && line.find("/libnuma") == std::string::npos)
        continue;
      EXPECT_NE(line.find("/nybble-ucx/"), std::string::npos) << line;
    }
  });
}

TEST_P(Manners, KeepAForkedChildOutOfTheJob) {
  run(2, [](Process& self) {
    auto meeting = self.meet(0);
    meeting->send(1 - self.index, {0, 0, 1}, pattern(1 << 20, 0));
    const pid_t child = fork();
    if (child == 0) {
      EXPECT_TRUE(
          fails_with("forked", [&] { meeting->receive(1 - self.index, kTag, 8, kPatient); }));
      EXPECT_TRUE(fails_with("forked", [&] { self.meet(1); }));
      EXPECT_TRUE(fails_with("forked", [&] { self.join(); }));
      meeting.reset();
      if (self.index == 0) self.job.reset();
      return;
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    swap_patterns(*meeting, self.index, 1 - self.index, 1 << 20);
  });
}

}  // namespace
}  // namespace nybble::net
