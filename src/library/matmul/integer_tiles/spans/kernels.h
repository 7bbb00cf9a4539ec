// The inner loops for a few rows. A span is as many consecutive blocks of one column as a vector
// has lanes. With a block in each lane, weights and their numbers are read in the order in which
// they lie, and need fewer shuffles than with a column in each.
#pragma once

#include "library/matmul/integer_tiles/kernels.h"

namespace nybble::library {

constexpr int64_t kSpanRows = 4;  // That share one unpacking.

// The codes of some columns. Distances are in bytes.
struct SpanCodes {
  const std::byte* data = nullptr;
  int64_t stride = 0;
  int64_t ahead = 0;       // To what will be wanted soon.
  int64_t last_bytes = 0;  // After the whole spans.
};

struct SpanStrip {
  const uint32_t* activations;
  int64_t row_stride;
  int64_t remainders;
  const WordFormat* format;
  SpanCodes values;
  SpanCodes high_bits;
  int64_t columns;
  int64_t whole_spans;
  // A part is a block, or half of one. These are of a column, and of what follows its whole spans.
  int64_t parts;
  int64_t last_parts;
  // One for each part. Biases may be null.
  const float* scales;
  const float* biases;
  float* totals;
  int64_t total_stride;
};

struct SpanKernels {
  int parts;  // The numbers of a block.
  // It fills as many words as that of IntegerKernels.
  void (*arrange)(const FixedRow&);
  std::array<void (*)(const SpanStrip&), kSpanRows> multiply;  // From one row on.
};

// Numbers that follow each other, each for 2^shift places of the result. They may be read
// kSpreadReach bytes too far.
struct NumberPace {
  int shift = 0;
  int64_t step = 0;   // The bytes for each vector of the result,
  int64_t ahead = 0;  // and to what will be wanted soon.
};
constexpr int64_t kSpreadReach = 64;

// Writes whole vectors of floats. Outer numbers are f16, and multiply the others.
using Spread = void (*)(const NumberPace& pace, const std::byte* numbers,
                        const NumberPace& outer_pace, const std::byte* outer, int64_t count,
                        float* out);

NYBBLE_PER_ISA(
    // Null without VNNI. On Zen 3, memory is faster through the many streams of RowStreams.
    const SpanKernels* span_kernels(IntegerChoice choice);
    // Null for the types that scales seldom have.
    Spread spread_for(ElementType type, bool has_outer);)

}  // namespace nybble::library
