// What the methods share that multiply packed weights first and scale the sums afterwards.
#pragma once

#include <cstdint>

#include "library/matmul/method.h"
#include "library/matmul/streams/kernels.h"
#include "library/scratch.h"

namespace nybble::library {

// Of the right operand. Null if it is as wide as f32.
inline const WeightFormat* weight_format(const MatmulSpec& spec) {
  return find_format(spec.rhs.type, spec.rhs_quantization.has_table());
}

inline bool takes(const MatmulSpec& spec, StreamPaths path) {
  const WeightFormat* format = weight_format(spec);
  return format != nullptr && format->takes(path);
}

// The longest runs along an axis of `size` in which zero, scale and bias all stay the same.
int64_t common_group(const Quantization& quantization, int64_t GroupLayout::* axis, int64_t size);

inline int64_t common_depth_group(const MatmulSpec& spec) {
  return common_group(spec.rhs_quantization, &GroupLayout::depth_group, spec.depth);
}

// Whether a row is finite, and zero or of a size that survives being scaled. Other rows need plain
// arithmetic to come out as IEEE would have them.
inline bool is_ordinary(const RowSizes& row) {
  return row.greatest == 0 || (row.greatest > 0x1p-60F && row.greatest < 0x1p100F);
}

// Whether two passes of 24 bits leave all of a row within its tolerance.
inline bool suits_limbs(const RowSizes& row) {
  return is_ordinary(row) && row.greatest <= 0x1p30F * row.typical;
}

// Outliers may meet weights of zero, so they must not decide what the others keep.
inline float limb_tolerance(const RowSizes& row) { return 0x1p-15F * row.typical; }

// A fractional zero point for whole columns is likely their mean, which limbs would take off too
// late. All columns count, so that the choice does not depend on the task. With none it is false.
bool is_centred(const Array& zero, int64_t columns);

inline void prefetch(const std::byte* first, int64_t bytes) {
  for (int64_t byte = 0; byte < bytes; byte += 64) __builtin_prefetch(first + byte);
}

// Whether a scale may apply to sums or activations. bf16 weights can lie anywhere in the range of
// f32, so their products could underflow before they are scaled.
inline bool may_move_scale(const MatmulSpec& spec) {
  return !spec.rhs_quantization.scale || spec.rhs.type != ElementType::BF16;
}

// Where a kernel applies zero points and biases.
enum class Offsets {
  // (sum of weight * activation) * scale + (sum of activations) * bias. It cancels where weights
  // lie close to their zero point, for their size, so it suits only weights of a few bits.
  OnSums,
  // (sum of (weight * slope + bias) * activation) * scale, for a zero point or a bias but not both.
  OnWeights,
};

// Reads the numbers of groups of weights as floats, in one of those forms.
class GroupNumberReader {
 public:
  // Will be asked for at most `capacity` numbers at a time.
  GroupNumberReader(const Matrix& weights, int64_t depth_group, int64_t capacity, Offsets offsets);

  // Column by column, from number `place` on.
  void read_columns(Range columns, Range groups, int64_t place) {
    read(columns, groups, false, place);
  }
  // One group of some columns.
  void read_line(int64_t group, Range columns) { read(columns, {group, group + 1}, true, 0); }

  // A vector's worth of memory after the last number may be read.
  const std::byte* scales() const { return reinterpret_cast<const std::byte*>(scales_.data()); }
  // Null if the weights have neither zero nor bias.
  const float* biases() const { return biases_.data(); }
  // Null too for Offsets::OnSums.
  const float* slopes() const { return slopes_.data(); }

 private:
  void read(Range columns, Range groups, bool by_line, int64_t place);
  void read_array(const Array& array, const Array& outer, Range columns, Range groups, bool by_line,
                  float* out) const;

  const Matrix& weights_;
  int64_t depth_group_;
  Scratch<float> scales_;
  Scratch<float> biases_;
  Scratch<float> slopes_;
  Scratch<float> zeros_;
};

}  // namespace nybble::library
