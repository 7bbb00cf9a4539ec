// The inner loops for a few rows against narrow weights, which are decoded in registers.
//
// A step takes a vector's worth of weights and decodes it into several vectors of floats: planes.
// For the narrowest types, plane p is the p-th weight of every 32-bit word. Those weights are never
// put in order: the activations, or the sums, are put in the order of the planes instead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "library/matmul/codes.h"
#include "library/simd/isa.h"

namespace nybble::library {

constexpr int kPlaneColumns = 4;
constexpr int kBlockColumns = 68;
constexpr int kPlaneDepth = 4;
constexpr int kMostPlaneRows = 16;

// Where the weights are contiguous along the depth, a step takes one vector of them.
struct DepthStep {
  int32_t byte;         // Of the vector, within its column.
  int32_t first_group;  // Its lanes count their groups from this one.
};

// Columns of weights that are contiguous along the depth.
struct ColumnJob {
  const Codes* codes;
  const DepthStep* steps;
  const int32_t* lane_groups;  // A vector for each step.
  int64_t step_count;
  const float* activations;  // As `arrange` lays them out, for each step and then each row.
  int64_t rows;
  const std::byte* weights;
  int64_t column_bytes;  // From column to column.
  int64_t columns;
  // [columns][groups], and a vector's worth of readable memory after them. Biases may be null.
  const float* scales;
  const float* biases;
  int64_t groups;
  int64_t weight_prefetch;  // In bytes.
  const std::byte* scale_prefetch;
  int64_t scale_prefetch_step;
  float* sums;  // [rows][kBlockColumns], with room for kPlaneColumns more than the columns.
};

// Up to 32 activations of one row, rounded to 8 bits.
struct ByteBlock {
  std::array<int8_t, 32> bytes;
  uint32_t correction;  // Starts a sum so as to cancel Codes::offset.
  float scale;
  float sum;  // Before rounding.
};

// One group of lines of weights that are contiguous along the columns.
struct LineJob {
  const Codes* codes;
  const std::byte* weights;
  int64_t line_bytes;  // From line to line.
  int64_t lines;
  const std::byte* zeros;  // A line of them, to round up the lines.
  // The last vector starts at `last_byte`, and may overlap the one before.
  int64_t vectors;
  int64_t last_byte;
  const float* activations;
  int64_t activation_stride;
  float unit;
  const ByteBlock* blocks;  // For each row, if the kernels round activations.
  int64_t rows;
  float* sums;  // [vectors][planes][rows][lanes], which are added to.
};

// Moves the sums of a group into the totals: total += sum * scale + activation_sum * bias.
struct GroupJob {
  const Codes* codes;
  float* sums;  // Become zero.
  float* totals;
  int64_t vectors;
  int64_t last_column;
  int64_t rows;
  const float* scales;  // In the order of the columns, as are the biases, which may be null.
  const float* biases;
  const float* activation_sums;
  const ByteBlock* blocks;
};

struct PlaneKernels {
  int lanes;
  int planes;
  bool in_order;
  // How many groups the lanes of a step may span.
  int group_window;
  // Planes are off by powers of two, which the activations make up for: Codes::factor, if the
  // format has it, and this unit.
  bool has_factor;
  float unit;
  // Lays out the activations of one step of one row, without the first `skipped`, in this many
  // vectors.
  int arranged_vectors;
  void (*arrange)(const float* activations, int skipped, float unit, const Codes&, float* out);
  void (*multiply_columns)(const ColumnJob&);
  void (*multiply_lines)(const LineJob&);
  void (*finish_group)(const GroupJob&);
};

NYBBLE_PER_ISA(
    // Null for a type that has none.
    const PlaneKernels* plane_kernels(ElementType type);
    // Faster for a row or two, where multiplies_subnormals_at_full_speed(). See word_formats.h.
    const PlaneKernels* subnormal_kernels(ElementType type);
    // The same with activations of 8 bits, for weights of up to 4.
    const PlaneKernels* eight_bit_kernels(ElementType type);
    // The bits of the greatest magnitude, which are above those of infinity for a NaN.
    uint32_t greatest_magnitude(const float* values, int64_t count);)

}  // namespace nybble::library
