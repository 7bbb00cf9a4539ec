#pragma once

#include <span>

#include "ir/builder.h"

namespace nybble::ir {

// The operands of a Scatter, by name. The node outlives this.
struct ScatterOperands {
  explicit ScatterOperands(const Node& scatter)
      : targets(std::span(scatter.operands).first(scatter.shapes.size())),
        updates(std::span(scatter.operands).subspan(targets.size(), targets.size())),
        indices(std::span(scatter.operands).subspan(2 * targets.size())) {}

  // Of the updates and the indices.
  const Dims& dims() const { return updates[0].dims(); }

  std::span<const Value> targets;
  std::span<const Value> updates;
  std::span<const Value> indices;
};

// Where each update of a scatter goes in the flattened target, as I64, or -1 if it is dropped.
Value scatter_positions(Builder& builder, const Dims& dims, std::span<const Value> indices,
                        const ScatterAttrs& attrs);

// The axes of the updates along which the window stays, and only the indices move it. The windows
// are numbered in row-major order along these.
Dims meeting_axes(const ScatterAttrs& attrs);
int64_t window_count(const ScatterAttrs& attrs, const Dims& update_dims);

constexpr int64_t kSpillPeriod = 32;

// A row for every kSpillPeriod windows, with the other axes of the updates.
Shape spill_shape(const ScatterAttrs& attrs, const Shape& updates);

// The window that goes to a row. It is scrambled within its period, so that no pattern of indices
// keeps in step. Passes and kernels each have a type of their own for 64-bit integers.
template <class Integer>
Integer spilled_window(Integer row, int64_t windows) {
  const Integer once = (row * 0x9e3779b1LL) & 0xffffffffLL;
  const Integer twice = (once * (once + 0x2545f491)) & 0xffffffffLL;
  return min(row * kSpillPeriod + shr_unsigned(twice * kSpillPeriod, 32), windows - 1);
}

// The most updates of a Scatter that may meet in one element.
int64_t most_repeats(const Node& scatter);

}  // namespace nybble::ir
