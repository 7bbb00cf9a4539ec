// The inner loops for one row against narrow weights, which stream from memory and are decoded in
// registers. There are two families: planes.simd.cc makes floats of the weights, and limbs.simd.cc
// makes bytes of the activations.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "library/matmul/operands/codes.h"
#include "library/matmul/operands/formats.h"
#include "library/simd/isa.h"

namespace nybble::library {

// One core draws a fifth more from memory through several distant streams than through one.
constexpr int kColumnStreams = 4;
constexpr int kLineStreams = 8;
constexpr int kMostLanes = 16;
constexpr int64_t kMostStreamRows = 16;
// Memory delivers long lines faster, but their totals must stay in the second-level cache.
constexpr int64_t kStripTotals = 65536;
constexpr int64_t kLongestLineRun = 512 * kLineStreams;

// Where the weights are contiguous along the depth, a step takes two equal pieces of a column, each
// of which lies within one group.
constexpr int kDepthStep = 32;
struct DepthStep {
  int32_t first;
  int32_t first_group;
  int32_t second_group;  // Counted from the first.
};

// A row of activations, to be laid out step by step.
struct RowJob {
  const Codes* codes;
  const DepthStep* steps;
  int64_t step_count;
  const float* activations;
  std::byte* out;  // Aligned to 64 bytes.
};

// The kernels decode such scales themselves, a vector at a time, which keeps memory busy meanwhile.
inline bool is_streamed_scale(ElementType type) {
  using enum ElementType;
  return type == F32 || type == F16 || type == BF16 || type == F8E8M0FNU;
}

constexpr int64_t kBatchScales = 128;
// The floats that a stream needs for decoded scales.
constexpr int64_t scale_room(int64_t groups) { return kBatchScales + groups + kMostLanes; }

// Runs of columns that are contiguous along the depth.
struct ColumnJob {
  const Codes* codes;
  const std::byte* steps;  // As `arrange` lays them out.
  int64_t step_count;
  std::array<const std::byte*, kColumnStreams> weights;
  int64_t column_bytes;  // From column to column.
  int64_t columns;       // Of each stream.
  int64_t groups;
  // Each column's scales are consecutive, and a vector's worth after them is readable.
  ElementType scale_type;
  std::array<const std::byte*, kColumnStreams> scales;
  int64_t scale_bytes;
  int64_t scale_stride;  // From column to column.
  // Each null, or [streams][columns][groups] and again a vector's worth. See Offsets.
  const float* biases;
  const float* slopes;
  float* scratch;  // [streams][scale_room(groups)]
  float* sums;     // [columns][streams]
};

// Lines of weights, all of one group, that are contiguous along the columns.
struct LineJob {
  const Codes* codes;
  const std::byte* weights;
  int64_t line_bytes;  // From line to line.
  int64_t lines;       // If fewer than kLineStreams, the lines before them must be readable.
  int64_t columns;     // At least a step's. The last step ends with them, so it may overlap.
  const float* activations;
  float tolerance;  // The most by which a multiplied activation may differ from the true one.
  ElementType scale_type;
  int64_t scale_bytes;
  const std::byte* scales;  // For each column, as are the biases and slopes, which may be null.
  const float* biases;
  const float* slopes;
  std::byte* scratch;  // Eight bytes for each total, aligned to 64.
  float* totals;       // Are added to. Those of each step are in the order of `column_of_total`.
};

constexpr int kCrossedStep = 32;

// Up to kLineStreams lines of whole steps, with f32 numbers as [lines][groups] and totals in order.
// The scratch memory has room for as many, and a step more in each line.
struct CrossedLineJob : LineJob {
  int64_t groups;
  const int32_t* piece_groups;  // For each half of a step.
};
using CrossedLineKernel = void (*)(const CrossedLineJob&);

struct StreamKernels {
  const char* name;
  double cycles;  // For each weight.

  // Limbs have none of these three.
  int arranged_bytes;
  void (*arrange)(const RowJob&);
  void (*multiply_columns)(const ColumnJob&);

  int step_columns;
  int most_lines;
  int (*column_of_total)(int total);
  void (*multiply_lines)(const LineJob&);
};

// Of the magnitudes in a row.
struct RowSizes {
  float greatest;  // A NaN, if there is one.
  float typical;   // About the geometric mean of those that are not zero.
};

// Kernels are null for a format that has none.
NYBBLE_PER_ISA(const StreamKernels* plane_kernels(const WeightFormat& format);
               const StreamKernels* limb_kernels(const WeightFormat& format, bool eight_bit);
               CrossedLineKernel crossed_line_kernel(const WeightFormat& format);
               RowSizes measure_row(const float* values, int64_t count);)

}  // namespace nybble::library
