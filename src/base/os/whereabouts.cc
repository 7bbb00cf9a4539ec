#include "base/os/whereabouts.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <fstream>
#include <sstream>

namespace nybble::os {
namespace {

// The same on every processor. Headers older than Linux 5.3 have no SYS_pidfd_open.
constexpr int kPidfdOpen = 434;

// Containers share a boot, but have namespaces of their own.
std::string namespace_identity(const char* path) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat space{};
  if (boot.empty() || stat(path, &space) != 0) return {};
  return fmt::format("{} {}", boot, space.st_ino);
}

}  // namespace

// Machines that were restored from one snapshot differ only in their names.
std::string loopback_identity() {
  const std::string network = namespace_identity("/proc/self/ns/net");
  utsname machine{};
  return network.empty() || uname(&machine) != 0 ? "" : network + " " + machine.nodename;
}

std::string shared_memory_identity() { return namespace_identity("/proc/self/ns/ipc"); }

std::string process_ids_identity() { return namespace_identity("/proc/self/ns/pid"); }

bool has_process_ended(int id) {
  pollfd process{.fd = static_cast<int>(syscall(kPidfdOpen, id, 0)), .events = POLLIN};
  if (process.fd < 0) return errno == ESRCH;
  const bool has_ended = poll(&process, 1, 0) > 0;
  close(process.fd);
  return has_ended;
}

// dladdr() would give the path as the host spelled it, perhaps from a folder that it has left.
std::string own_folder() {
  const auto here = reinterpret_cast<uintptr_t>(own_folder);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    uintptr_t start = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> start >> dash >> end;
    const size_t path = line.find('/');
    if (start <= here && here < end && path != std::string::npos)
      return line.substr(path, line.rfind('/') - path);
  }
  return {};
}

}  // namespace nybble::os
