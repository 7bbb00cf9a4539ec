#include "base/machine.h"

#include <algorithm>

#include "base/os/cpu_count.h"

namespace nybble {
namespace {

Isa detect_isa() {
#if defined(__x86_64__)
  // These also check that the operating system saves the registers.
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("f16c") || !__builtin_cpu_supports("bmi2")) {
    return Isa::Baseline;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (!has_avx512) return Isa::Avx2;
  if (!__builtin_cpu_supports("avx512vnni")) return Isa::Avx512;
  return has_avx512_bf16() ? Isa::Avx512Bf16 : Isa::Avx512Vnni;
#elif defined(__aarch64__)
  const ArmFeatures features = arm_features();
  return !features.has_dot ? Isa::Baseline : features.has_i8mm ? Isa::NeonI8mm : Isa::NeonDot;
#else
  return Isa::Baseline;
#endif
}

Machine one_core() {
  const Isa isa = supported_isa();
  Machine machine{.vector_bytes = isa >= Isa::Avx512 ? 64 : isa == Isa::Avx2 ? 32 : 16};
#if defined(__aarch64__)
  machine.sums_in_flight = 16;  // Neoverse V1 and V2 have four pipes.
#endif
  // A second-level cache of over 2 MiB is shared between cores.
  if (const int64_t bytes = second_level_cache_bytes(); bytes > 0)
    machine.core_cache_bytes = std::clamp<int64_t>(bytes, 256 << 10, 2 << 20);
  return machine;
}

}  // namespace

Isa supported_isa() {
  static const Isa supported = detect_isa();
  return supported;
}

Machine Machine::here(int cores) {
  static const Machine core = one_core();
  Machine machine = core;
  machine.cores = cores;
  return machine;
}

}  // namespace nybble
