// Gathers and scatters on a box of their source. Where windows have a known place along a cut axis,
// each process takes its stretch of them. Where only the data say, it serves the positions that it
// holds.
#include <algorithm>

#include "ir/match.h"
#include "spmd/processes/local_op.h"
#include "spmd/propagation/addressing.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

Value number(Builder& builder, Value like, int64_t value) {
  return builder.splat_bits(like.shape(), value);
}

// As U64, a negative index is past any limit.
Value is_within(Builder& builder, Value index, int64_t limit) {
  const Value wide = builder.convert(builder.convert(index, I64), U64);
  return builder.binary(Op::LessEqual, wide, number(builder, wide, limit));
}

Value clamped(Builder& builder, Value index, int64_t limit) {
  Value wide = builder.convert(index, is_signed(index.type()) ? I64 : U64);
  wide = builder.binary(Op::Maximum, wide, number(builder, wide, 0));
  return builder.convert(builder.binary(Op::Minimum, wide, number(builder, wide, limit)), I64);
}

class LocalIndexing {
 public:
  LocalIndexing(const Node& node, const Work& work, const LocalOp& aligned)
      : node_(node),
        scatter_(node.attributes.find<ir::ScatterAttrs>()),
        indexing_(Indexing::of(node).value()),
        source_(aligned.operands[0]),
        windows_(scatter_ != nullptr ? aligned.operands[node.shapes.size()] : aligned.results[0]),
        is_later_term_(work.term > 0) {
    for (size_t axis = 0; axis < source_.dims.size(); ++axis) {
      const auto [walker, index, start] = indexing_.axes[axis];
      if (start && walker != kNoAxis) {
        if (work.cuts(walker)) place_windows(axis, walker, *start);
      } else if (source_.dims[axis] != indexing_.source[axis]) {
        searched_axes_.push_back(axis);
      }
    }
  }

  std::vector<Box> operands() const {
    std::vector<Box> boxes(node_.operands.size(), windows_);
    std::fill_n(boxes.begin(), node_.shapes.size(), source_);
    return boxes;
  }

  Values operator()(Builder& builder, Values operands) const {
    if (is_later_term_ && scatter_ != nullptr) {
      operands[0] = identity_of(builder, reduction_of(node_).value(), operands[0].shape());
    }
    Values targets(operands.begin(), operands.begin() + std::ssize(node_.shapes));
    if (windows_.count() == 0) return targets;
    const std::span indices = std::span(operands).last(indexing_.ranges.size());
    ir::GatherAttrs local = addressing(builder, indices);
    const Value is_here = searched_axes_.empty() ? Value() : search(builder, indices, local);
    if (scatter_ == nullptr) {
      const Shape shape{node_.shape().type, windows_.dims};
      const Value found = builder.add({Op::Gather, operands, {shape}, local})[0];
      return {is_here ? builder.select(is_here, found, identity_of(builder, Op::Add, shape))
                      : found};
    }
    ir::ScatterAttrs attrs = *scatter_;
    attrs.strides = local.strides;
    attrs.ranges = local.ranges;
    if (is_here) {
      attrs.clamps = false;
      indices[0] = builder.select(is_here, indices[0], number(builder, indices[0], -1));
    }
    return builder.add({Op::Scatter, operands, shapes_of(targets), attrs, node_.regions});
  }

 private:
  void place_windows(size_t axis, int walker, int64_t start) {
    placed_axes_.push_back(axis);
    if (scatter_ == nullptr) {
      source_.start[axis] += start;
      return;
    }
    const int64_t size = indexing_.windows[walker];
    windows_.start[walker] = std::clamp<int64_t>(source_.start[axis] - start, 0, size);
    windows_.dims[walker] =
        std::clamp<int64_t>(source_.end(axis) - start, 0, size) - windows_.start[walker];
  }

  // The node's own, within the box.
  ir::GatherAttrs addressing(Builder& builder, std::span<Value> indices) const {
    const Dims whole = row_major_strides(indexing_.source);
    const Dims local = row_major_strides(source_.dims);
    const auto translate = [&](int64_t& stride) {
      const size_t axis = std::ranges::find(whole, stride) - whole.begin();
      stride = axis < local.size() ? local[axis] : 0;
    };
    ir::GatherAttrs attrs{indexing_.strides, indexing_.ranges};
    for (int64_t& stride : attrs.strides) translate(stride);
    for (ir::IndexRange& range : attrs.ranges) translate(range.stride);
    for (const size_t axis : placed_axes_) {
      const auto [walker, index, start] = indexing_.axes[axis];
      if (index == kNoAxis) continue;
      attrs.ranges[index].limit = source_.dims[axis] - windows_.dims[walker];
      indices[index] = builder.splat_bits(
          {I64, windows_.dims}, start.value() + windows_.start[walker] - source_.start[axis]);
    }
    return attrs;
  }

  // Gives each element of the windows its own position in the box, and says whether it lies there.
  Value search(Builder& builder, std::span<Value> indices, ir::GatherAttrs& attrs) const {
    Value is_here = builder.splat({Bool, windows_.dims}, 1);
    const auto demand = [&](Value index, int64_t limit) {
      is_here = builder.binary(Op::And, is_here, is_within(builder, index, limit));
    };
    for (size_t i = 0; i < indices.size(); ++i) {
      if (scatter_ != nullptr && !scatter_->clamps) demand(indices[i], attrs.ranges[i].limit);
      indices[i] = clamped(builder, indices[i], attrs.ranges[i].limit);
    }
    for (const size_t axis : searched_axes_) {
      const auto [walker, index, start] = indexing_.axes[axis];
      Value& position = indices[index];
      position =
          builder.binary(Op::Subtract, position, number(builder, position, source_.start[axis]));
      if (walker != kNoAxis) {
        position = builder.binary(Op::Add, position, builder.iota(position.shape(), walker));
        attrs.strides[walker] = 0;
      }
      attrs.ranges[index].limit = source_.dims[axis] - 1;
      demand(position, attrs.ranges[index].limit);
    }
    return is_here;
  }

  const Node& node_;
  const ir::ScatterAttrs* scatter_;
  Indexing indexing_;
  Box source_;
  Box windows_;
  bool is_later_term_;
  std::vector<size_t> placed_axes_;
  std::vector<size_t> searched_axes_;
};

}  // namespace

LocalOp local_indexing(const Node& node, const Work& work) {
  LocalOp local = aligned_op(node, work);
  const LocalIndexing indexing(node, work, local);
  local.operands = indexing.operands();
  local.build = indexing;
  return local;
}

}  // namespace nybble::spmd
