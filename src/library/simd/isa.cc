#include "library/simd/isa.h"

#include <algorithm>
#include <atomic>

namespace nybble::library {
namespace {

std::atomic<Isa> isa_limit = Isa::Avx512Bf16;

}  // namespace

Isa active_isa() { return std::min(supported_isa(), isa_limit.load(std::memory_order_relaxed)); }

void limit_isa(Isa most) { isa_limit.store(most, std::memory_order_relaxed); }

std::vector<Isa> supported_isas() {
  const Isa most = supported_isa();
  std::vector<Isa> all{Isa::Baseline};
  for (Isa isa = most >= Isa::Avx2 ? Isa::Avx2 : Isa::NeonDot; isa <= most;
       isa = static_cast<Isa>(static_cast<int>(isa) + 1)) {
    all.push_back(isa);
  }
  return all;
}

std::string_view name_of(Isa isa) {
  constexpr std::string_view kNames[] = {"baseline", "neon_dot",    "neon_i8mm",  "avx2",
                                         "avx512",   "avx512_vnni", "avx512_bf16"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace nybble::library
