#include "base/os/cpu_count.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "base/arithmetic.h"
#include "base/os/threads.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace nybble {
namespace {

std::optional<int> quota_in(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  // An unlimited group says "max" in v2 and -1 in v1.
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(ceil_div(quota, period));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& membership_file, const std::string& mount) {
  std::optional<int> tightest;
  std::ifstream membership(membership_file);
  for (std::string id, controllers, path; std::getline(membership, id, ':') &&
                                          std::getline(membership, controllers, ':') &&
                                          std::getline(membership, path);) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = is_v2 ? mount : mount + "/cpu";
    while (true) {
      const std::optional<int> quota = quota_in(root + path);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

#if defined(__aarch64__)
int64_t second_level_cache_bytes() {
  int64_t kibibytes = 0;  // Here sysconf does not know.
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return kibibytes << 10;
}

ArmFeatures arm_features() {
  constexpr uint64_t kI8mm = 1 << 13;  // Headers older than Linux 5.6 have no HWCAP2_I8MM.
  return {(getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, (getauxval(AT_HWCAP2) & kI8mm) != 0};
}
#else
int64_t second_level_cache_bytes() { return sysconf(_SC_LEVEL2_CACHE_SIZE); }
#endif

#if defined(__x86_64__)
bool has_avx512_bf16() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
  return (eax & bit_AVX512BF16) != 0;
}
#endif

int usable_cpus() {
  const int allowed = os::CpuSet::of_this_thread().count();
  const int cores = allowed > 0 ? allowed : static_cast<int>(std::thread::hardware_concurrency());
  const int quota = cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cores);
  return std::max(1, std::min(cores, quota));
}

}  // namespace nybble
