#include "library/simd/isa.h"

#include <algorithm>
#include <atomic>

namespace nybble::library {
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
                          __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512vnni");
  return has_avx512 ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Baseline;
#endif
}

std::atomic<Isa> isa_limit = Isa::Avx512;

}  // namespace

Isa supported_isa() {
  static const Isa supported = detect_isa();
  return supported;
}

Isa active_isa() { return std::min(supported_isa(), isa_limit.load(std::memory_order_relaxed)); }

void limit_isa(Isa most) { isa_limit.store(most, std::memory_order_relaxed); }

std::string_view name_of(Isa isa) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace nybble::library
