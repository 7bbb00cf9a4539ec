// A box of a view, from the least box of its source that holds it.
#include <algorithm>

#include "spmd/processes/local_op.h"
#include "spmd/propagation/addressing.h"
#include "spmd/tiles.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// The elements in one step of a stretch's first axis, in units.
int64_t row_of(const Dims& source, const Walk::Stretch& stretch) {
  return product(std::span(source).subspan(stretch.first + 1, stretch.end - stretch.first - 1));
}

Box reached_box(const Dims& source, const Walk& walk) {
  Box box = Box::whole(source);
  for (int i = 0; i < std::ssize(walk.stretches); ++i) {
    const Walk::Stretch& stretch = walk.stretches[i];
    int64_t least = stretch.start;
    int64_t most = stretch.start;
    for (const Walk::Step& step : walk.steps) {
      if (step.stretch != i) continue;
      (step.stride < 0 ? least : most) += step.stride / stretch.unit * (step.size - 1);
    }
    const int64_t row = row_of(source, stretch);
    box.start[stretch.first] = least / row;
    box.dims[stretch.first] = most / row - least / row + 1;
  }
  return box;
}

// The same walk, through a box of the source. The steps of an axis merge again where they can.
PlainView within(PlainView plain, const Walk& walk, const Box& box) {
  const Dims units = row_major_strides(box.dims);
  plain.view = {};
  plain.dims.clear();
  for (const Walk::Stretch& stretch : walk.stretches) {
    const int64_t skipped = box.start[stretch.first] * row_of(plain.source, stretch);
    plain.view.offset += (stretch.start - skipped) * units[stretch.end - 1];
  }
  int last_axis = kNoAxis;
  for (const Walk::Step& step : walk.steps) {
    int64_t stride = 0;
    if (step.stretch != kNoAxis) {
      const Walk::Stretch& stretch = walk.stretches[step.stretch];
      stride = step.stride / stretch.unit * units[stretch.end - 1];
    }
    if (std::exchange(last_axis, step.axis) == step.axis &&
        plain.view.strides.back() == stride * step.size) {
      plain.dims.back() *= step.size;
      plain.view.strides.back() = stride;
    } else {
      plain.dims.push_back(step.size);
      plain.view.strides.push_back(stride);
    }
  }
  return plain;
}

LocalOp local_reinterpretation(const Node& node, const Box& result, Box bits) {
  const Shape shape{node.shape().type, result.dims};
  const Value source = node.operands[0];
  if (bits.dims.back() == bit_width(source.type()) &&
      bits.count() == result.count() * bit_width(shape.type)) {
    bits.start.pop_back();
    bits.dims.pop_back();
    return {{bits}, {result}, [shape](Builder& builder, const Values& x) {
              return Values{builder.reinterpret(x[0], shape)};
            }};
  }
  // The box ends within an element of the source.
  return {
      {Box::whole(source.dims())}, {result}, [&node, result](Builder& builder, const Values& x) {
        const Value whole = builder.reinterpret(x[0], node.shape());
        return Values{block_of(builder, whole, result.start, result.dims)};
      }};
}

}  // namespace

LocalOp local_view(const Node& node, const Box& result) {
  if (result.count() == 0) {
    const Shape shape{node.shape().type, result.dims};
    return {{Box::whole(Dims(node.operands[0].rank()))},
            {result},
            [shape](Builder& builder, const Values& /*x*/) {
              return Values{builder.splat_bits(shape, 0)};
            }};
  }
  PlainView plain(node);
  for (size_t axis = 0; axis < result.dims.size(); ++axis) {
    plain.view.offset += result.start[axis] * plain.view.strides[axis];
    plain.dims[axis] = result.dims[axis];
  }
  const Walk walk(plain);
  const Box source = reached_box(plain.source, walk);
  if (node.op == Op::Reinterpret) return local_reinterpretation(node, result, source);
  return {{source},
          {result},
          [local = within(plain, walk, source), result](Builder& builder, const Values& x) {
            const Value seen =
                builder.view(x[0], local.dims, local.view.strides, local.view.offset);
            return Values{builder.reshape(seen, result.dims)};
          }};
}

}  // namespace nybble::spmd
