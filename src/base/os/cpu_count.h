#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace nybble {

// The cores that this process may use: its affinity mask, capped by its cgroup's quota.
int usable_cpus();
// Not positive if it is unknown.
int64_t second_level_cache_bytes();

#if defined(__aarch64__)
// Only the kernel may ask an Arm processor.
struct ArmFeatures {
  bool has_dot;
  bool has_i8mm;
};
ArmFeatures arm_features();
#elif defined(__x86_64__)
// __builtin_cpu_supports misses it with the libgcc of GCC 9 and older.
bool has_avx512_bf16();
#endif

// The tightest CPU quota, rounded up, of the cgroups (v1 or v2) that `membership_file` lists and
// of their ancestors under `mount`.
std::optional<int> cgroup_cpu_quota(const std::string& membership_file, const std::string& mount);

}  // namespace nybble
