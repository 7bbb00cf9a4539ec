#pragma once

#include <cstdint>

namespace nybble {

// Each includes those before it that its kind of processor has.
enum class Isa {
  Baseline,  // 128 bits: SSE2 or NEON.
  NeonDot,   // With sdot.
  NeonI8mm,  // With smmla.
  Avx2,      // With FMA, F16C and BMI2.
  Avx512,    // F, BW, DQ and VL.
  Avx512Vnni,
  Avx512Bf16,
};

// The best that this processor and the operating system support.
Isa supported_isa();

// What plans know of the machine: schedules, generated kernels and the blocks of a product. They
// run on any other too, and give the same bits there: the order of a sum follows from its shape.
struct Machine {
  int cores = 1;
  int vector_bytes = 32;
  int sums_in_flight = 8;  // The registers of totals that keep its multipliers busy.
  int64_t core_cache_bytes = int64_t{512} << 10;  // The largest cache that a core has to itself.

  // This processor, with that many of its cores.
  static Machine here(int cores);
};

}  // namespace nybble
