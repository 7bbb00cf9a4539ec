#include "base/os/whereabouts.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <cstdint>
#include <fstream>
#include <sstream>

namespace nybble::os {

// Containers share a boot but not a network. Machines restored from one snapshot share both.
std::string loopback_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  utsname machine{};
  if (boot.empty() || stat("/proc/self/ns/net", &network) != 0 || uname(&machine) != 0) return {};
  return fmt::format("{} {} {}", boot, network.st_ino, +machine.nodename);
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

bool is_library_loaded(const char* name) {
  void* library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

}  // namespace nybble::os
