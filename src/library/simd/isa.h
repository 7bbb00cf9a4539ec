// Routines pick their SIMD code when they run. A file named *.simd.cc is compiled once for each
// instruction set, into a namespace of that name (see simd/vector.h), and a header declares its
// entry points with NYBBLE_PER_ISA:
//
//   NYBBLE_PER_ISA(void negate(float* values, int64_t count);)
//   ...
//   NYBBLE_FOR_THIS_CPU(negate)(values, count);
#pragma once

#include <string_view>
#include <vector>

#include "base/machine.h"

namespace nybble::library {

// supported_isa(), unless a test has lowered it.
Isa active_isa();
// For tests. Call it while no routine exists: routines keep what they chose.
void limit_isa(Isa most);
// All that this processor runs, from the baseline up.
std::vector<Isa> supported_isas();

std::string_view name_of(Isa isa);

}  // namespace nybble::library

// clang-format off
#if defined(__x86_64__)
#define NYBBLE_PER_ISA(...)             \
  namespace baseline { __VA_ARGS__ }    \
  namespace avx2 { __VA_ARGS__ }        \
  namespace avx512 { __VA_ARGS__ }      \
  namespace avx512_vnni { __VA_ARGS__ } \
  namespace avx512_bf16 { __VA_ARGS__ }
#define NYBBLE_FOR_THIS_CPU(...)                              \
  (active_isa() >= Isa::Avx512 ? avx512::__VA_ARGS__          \
   : active_isa() == Isa::Avx2 ? avx2::__VA_ARGS__            \
                               : baseline::__VA_ARGS__)
// For the few files that are also compiled for the instructions that add products of bytes.
#define NYBBLE_BYTES_FOR_THIS_CPU(...) \
  (active_isa() >= Isa::Avx512Vnni ? avx512_vnni::__VA_ARGS__ : NYBBLE_FOR_THIS_CPU(__VA_ARGS__))
#define NYBBLE_BF16_FOR_THIS_CPU(...) \
  (active_isa() == Isa::Avx512Bf16 ? avx512_bf16::__VA_ARGS__ : NYBBLE_FOR_THIS_CPU(__VA_ARGS__))
#elif defined(__aarch64__)
#define NYBBLE_PER_ISA(...)            \
  namespace baseline { __VA_ARGS__ }   \
  namespace neon_dot { __VA_ARGS__ }   \
  namespace neon_i8mm { __VA_ARGS__ }
#define NYBBLE_FOR_THIS_CPU(...) (baseline::__VA_ARGS__)
#define NYBBLE_BF16_FOR_THIS_CPU(...) (baseline::__VA_ARGS__)
#define NYBBLE_BYTES_FOR_THIS_CPU(...)                           \
  (active_isa() == Isa::NeonI8mm  ? neon_i8mm::__VA_ARGS__       \
   : active_isa() == Isa::NeonDot ? neon_dot::__VA_ARGS__        \
                                  : baseline::__VA_ARGS__)
#else
#define NYBBLE_PER_ISA(...) namespace baseline { __VA_ARGS__ }
#define NYBBLE_FOR_THIS_CPU(...) (baseline::__VA_ARGS__)
#define NYBBLE_BF16_FOR_THIS_CPU(...) (baseline::__VA_ARGS__)
#define NYBBLE_BYTES_FOR_THIS_CPU(...) (baseline::__VA_ARGS__)
#endif
// clang-format on
