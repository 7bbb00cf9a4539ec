#include "library/simd/isa.h"

#include <algorithm>
#include <atomic>

namespace nybble::library {
namespace {

std::atomic<Isa> isa_limit = Isa::Avx512Vnni;

}  // namespace

Isa active_isa() { return std::min(supported_isa(), isa_limit.load(std::memory_order_relaxed)); }

void limit_isa(Isa most) { isa_limit.store(most, std::memory_order_relaxed); }

std::string_view name_of(Isa isa) {
  constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512", "avx512_vnni"};
  return kNames[static_cast<int>(isa)];
}

}  // namespace nybble::library
