// The attributes of the ops that kernels are generated from.
#pragma once

#include <string>

#include "base/shape.h"
#include "base/tensor.h"
#include "ir/graph.h"

namespace nybble::ir {

struct ConstantAttrs {
  Tensor tensor;

  std::string describe() const;
  void verify(const Node& node) const;
  uint64_t hash() const;
  bool operator==(const ConstantAttrs& other) const;
};

struct ReducePrecisionAttrs {
  int64_t exponent_bits;
  int64_t mantissa_bits;

  std::string describe() const;
  void verify(const Node& node) const;
};

// result[c] = source.flat[offset + sum(c[d] * strides[d])]. Broadcasts, transposes, slices,
// reversals and sliding windows are all views.
struct ViewAttrs {
  int64_t offset = 0;
  Dims strides;

  std::string describe() const;
  void verify(const Node& node) const;
};

// How one integer index operand moves a position: by `stride`, times a value from 0 to `limit`.
struct IndexRange {
  int64_t limit;
  int64_t stride;
};

// result[c] = source.flat[sum(c[d] * strides[d]) +
//                         sum(clamp(index_k[c], 0, ranges[k].limit) * ranges[k].stride)].
// Each index has the dimensions of the result, and is usually a broadcast.
struct GatherAttrs {
  Dims strides;
  std::vector<IndexRange> ranges;

  std::string describe() const;
  void verify(const Node& node) const;
};

// Each update[c] is combined into the targets at the position that Gather would read. Updates and
// indices have the same dimensions.
struct ScatterAttrs {
  Dims strides;
  std::vector<IndexRange> ranges;
  // Whether an index out of range is clamped, or drops its update.
  bool clamps = false;
  // Whether two updates may meet although they differ in a coordinate of non-zero stride. This
  // takes an axis that is both indexed and spanned by the window, and several index values.
  bool windows_overlap = false;
  // If not zero, no more updates than this are expected to meet. Only accuracy depends on it.
  int64_t most_repeats = 0;
  // For a sum of floats. After every few windows, the totals under one of them move to a second
  // target, of spill_shape(), and start again from zero. The more updates an element takes, the
  // more often that happens to it, so no total grows long. The second updates are not used.
  bool spills = false;

  std::string describe() const;
  void verify(const Node& node) const;
};

// No amount is negative.
struct PadAttrs {
  Dims low;
  Dims high;
  Dims interior;

  std::string describe() const;
  void verify(const Node& node) const;
};

struct AxisAttrs {
  int64_t axis;

  std::string describe() const;
  void verify(const Node& node) const;
};

struct ReduceAttrs {
  Dims axes;  // Ascending.
  // Combine strictly in row-major order, starting from the scalars.
  bool ordered = false;
  // The region is the user's own, rounds, and is associative, so neighbours may combine first.
  bool regroups = false;

  std::string describe() const;
  void verify(const Node& node) const;
};

struct CumulateAttrs {
  int64_t axis;
  bool reverse = false;
  bool regroups = false;  // As in ReduceAttrs.

  std::string describe() const;
  void verify(const Node& node) const;
};

}  // namespace nybble::ir
