#include "ir/verifier.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/core_attrs.h"
#include "ir/match.h"
#include "ir/scatter.h"

namespace nybble::ir {
namespace {

void expect_counts(const Node& node, size_t operands, size_t results, size_t regions = 0) {
  require(node.operands.size() == operands, "expected {} operands, got {}", operands,
          node.operands.size());
  require(node.shapes.size() == results, "expected {} results, got {}", results,
          node.shapes.size());
  require(node.regions.size() == regions, "expected {} regions, got {}", regions,
          node.regions.size());
}

void expect_shape(const Shape& actual, const Shape& expected, std::string_view what) {
  require(actual == expected, "{} is {}, but should be {}", what, actual, expected);
}

void expect_shapes(const Values& values, const std::vector<Shape>& expected,
                   std::string_view what) {
  require(values.size() == expected.size(), "{}: expected {}, got {}", what, expected.size(),
          values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    require(values[i].shape() == expected[i], "{}: number {} is {}, but should be {}", what, i,
            values[i].shape(), expected[i]);
  }
}

void expect_source_type(const Node& node) {
  require(node.shape().type == node.operands[0].type(), "the result is {}, but the operand is {}",
          node.shape(), node.operands[0].shape());
}

// The region combines two sets of scalars, of the types of the node's results, into one.
void verify_combiner(const Node& node) {
  const Graph& region = *node.regions[0];
  std::vector<Shape> scalars;
  scalars.reserve(2 * node.shapes.size());
  for (const Shape& shape : node.shapes) scalars.push_back({shape.type, {}});
  expect_shapes(region.results, scalars, "the results of the region");
  for (const Shape& shape : node.shapes) scalars.push_back({shape.type, {}});
  expect_shapes(region.parameters, scalars, "the parameters of the region");
  require(is_scalar_function(region), "the region is not elementwise");
}

// For Reduce and Cumulate.
void verify_fold(const Node& node, const Dims& result_dims) {
  const size_t count = node.shapes.size();
  expect_counts(node, 2 * count, count, 1);
  for (size_t i = 0; i < count; ++i) {
    const ElementType type = node.shapes[i].type;
    expect_shape(node.operands[i].shape(), {type, node.operands[0].dims()}, "an input");
    expect_shape(node.operands[count + i].shape(), {type, {}}, "an initial value");
    expect_shape(node.shapes[i], {type, result_dims}, "a result");
  }
  verify_combiner(node);
}

void verify_reach(const Shape& array, const Dims& dims, const Dims& strides, int64_t offset,
                  const std::vector<IndexRange>& ranges) {
  require(strides.size() == dims.size(), "{} strides for rank {}", strides.size(), dims.size());
  if (product(dims) == 0) return;
  int64_t least = offset;
  int64_t most = offset;
  const auto extend = [&](int64_t steps, int64_t stride) {
    int64_t& end = stride < 0 ? least : most;
    end = checked_add(end, checked_mul(steps, stride));
  };
  for (size_t axis = 0; axis < dims.size(); ++axis) extend(dims[axis] - 1, strides[axis]);
  for (const IndexRange& range : ranges) {
    require(range.limit >= 0, "a window of {} does not fit in {}", dims, array);
    extend(range.limit, range.stride);
  }
  require(least >= 0 && most < array.count(), "a window of {} reaches outside {}", dims, array);
}

void verify_indices(const Node& node, size_t first, const Dims& dims) {
  for (size_t i = first; i < node.operands.size(); ++i) {
    const Shape& shape = node.operands[i].shape();
    require(is_integer(shape.type) && shape.dims == dims,
            "an index is {}, but should be integers of {}", shape, dims);
  }
}

void verify_elementwise(const Node& node) {
  const OpInfo& op = info(node.op);
  expect_counts(node, op.arity, 1);
  const Shape& last = node.operands.back().shape();
  require((op.accepts >> static_cast<int>(info(last.type).kind) & 1) != 0, "does not apply to {}",
          last.type);
  for (int i = 0; i + 1 < op.arity; ++i) {
    const Shape& shape = node.operands[i].shape();
    const ElementType type = node.op == Op::Select && i == 0 ? ElementType::Bool : last.type;
    require(shape.type == type && shape.dims == last.dims, "operands {} and {} do not match", shape,
            last);
  }
  const ElementType type = node.shape().type;
  require(node.shape().dims == last.dims &&
              (op.result == ResultRule::Given || type == elementwise_type(node.op, last.type)),
          "an operand of {} cannot give {}", last, node.shape());
  if (node.op == Op::Convert) require(type != ElementType::Token, "cannot give a token");
  if (node.op == Op::Bitcast) {
    const auto width = [](ElementType t) { return bit_width(t) == 6 ? 8 : bit_width(t); };
    require((is_integer(type) || is_float(type)) && width(type) == width(last.type),
            "cannot turn {} into {}", last.type, type);
  }
}

void verify_alias(const Node& node) {
  expect_counts(node, 1, 1);
  const Shape& from = node.operands[0].shape();
  const Shape& to = node.shape();
  const bool types_fit = node.op == Op::Reshape
                             ? from.type == to.type
                             : from.type != ElementType::Bool && to.type != ElementType::Bool;
  require(types_fit && from.count() * bit_width(from.type) == to.count() * bit_width(to.type),
          "cannot turn {} into {}", from, to);
}

void verify_while(const Node& node) {
  expect_counts(node, std::max(node.operands.size(), node.shapes.size()), node.shapes.size(), 2);
  const std::vector<Shape> operands = shapes_of(node.operands);
  expect_shapes(Values(node.operands.begin(), node.operands.begin() + node.shapes.size()),
                node.shapes, "the carried values");
  expect_shapes(node.regions[0]->parameters, operands, "the parameters of the condition");
  expect_shapes(node.regions[1]->parameters, operands, "the parameters of the body");
  expect_shapes(node.regions[0]->results, {{ElementType::Bool, {}}}, "the result of the condition");
  expect_shapes(node.regions[1]->results, node.shapes, "the results of the body");
}

void verify_case(const Node& node) {
  require(!node.operands.empty() && !node.regions.empty(), "expected an index and a branch");
  expect_shape(node.operands[0].shape(), {ElementType::I32, {}}, "the index");
  const std::vector<Shape> arguments = shapes_of({node.operands.begin() + 1, node.operands.end()});
  for (const Region& branch : node.regions) {
    expect_shapes(branch->parameters, arguments, "the parameters of a branch");
    expect_shapes(branch->results, node.shapes, "the results of a branch");
  }
}

void verify_once(const Node& node) {
  expect_counts(node, 0, node.shapes.size(), 1);
  require(node.regions[0]->parameters.empty() && !node.regions[0]->has_effects,
          "expected a pure region with no parameters");
  expect_shapes(node.regions[0]->results, node.shapes, "the results of the region");
}

void verify_op(const Node& node) {
  for (const Shape& shape : node.shapes) validate(shape);
  if (node.kind() == OpKind::Elementwise) verify_elementwise(node);
  if (node.kind() == OpKind::Alias) verify_alias(node);
  if (node.op == Op::While) verify_while(node);
  if (node.op == Op::Case) verify_case(node);
  if (node.op == Op::Once) verify_once(node);
  if (node.op == Op::Barrier) expect_shapes(node.operands, node.shapes, "the operands");
  if (node.op == Op::Iota) {
    expect_counts(node, 0, 1);
    const ElementType type = node.shape().type;
    require(node.shape().rank() == 1 && (type == ElementType::I32 || type == ElementType::I64),
            "cannot give {}", node.shape());
  }
  if (node.attributes) node.attributes.verify(node);
}

}  // namespace

ElementType elementwise_type(Op op, ElementType last_operand) {
  const ResultRule rule = info(op).result;
  if (rule == ResultRule::Bool) return ElementType::Bool;
  if (rule == ResultRule::RealPart) return real_type(last_operand);
  return rule == ResultRule::Complex ? complex_type(last_operand) : last_operand;
}

void verify(const Node& node) {
  try {
    verify_op(node);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", info(node.op).name, error.what());
  }
}

void ConstantAttrs::verify(const Node& node) const {
  expect_counts(node, 0, 1);
  expect_shape(node.shape(), tensor.shape, "the result");
  require(tensor.memory.size() >= tensor.shape.bytes(), "{} bytes cannot hold {}",
          tensor.memory.size(), tensor.shape);
}

void ReducePrecisionAttrs::verify(const Node& /*node*/) const {
  require(exponent_bits >= 1 && mantissa_bits >= 0, "{} is not a float format", describe());
}

void ViewAttrs::verify(const Node& node) const {
  expect_counts(node, 1, 1);
  expect_source_type(node);
  verify_reach(node.operands[0].shape(), node.shape().dims, strides, offset, {});
}

void GatherAttrs::verify(const Node& node) const {
  expect_counts(node, 1 + ranges.size(), 1);
  expect_source_type(node);
  verify_indices(node, 1, node.shape().dims);
  verify_reach(node.operands[0].shape(), node.shape().dims, strides, 0, ranges);
}

void ScatterAttrs::verify(const Node& node) const {
  const size_t count = node.shapes.size();
  require(count > 0, "expected a target");
  expect_counts(node, 2 * count + ranges.size(), count, node.regions.empty() ? 0 : 1);
  const Dims& dims = node.operands[count].dims();
  for (size_t i = 0; i < count; ++i) {
    const ElementType type = node.shapes[i].type;
    const Shape target = spills && i == 1 ? spill_shape(*this, node.operands[count].shape())
                                          : Shape{type, node.shape().dims};
    expect_shape(node.operands[i].shape(), target, "a target");
    expect_shape(node.shapes[i], target, "a result");
    expect_shape(node.operands[count + i].shape(), {type, dims}, "an update");
  }
  verify_indices(node, 2 * count, dims);
  if (node.shape().count() > 0) verify_reach(node.shape(), dims, strides, 0, ranges);
  if (spills) {
    require(count == 2 && !node.regions.empty() && monoid_of(*node.regions[0]) == Op::Add,
            "only a sum of one array can spill");
  } else if (!node.regions.empty()) {
    verify_combiner(node);
  }
}

void PadAttrs::verify(const Node& node) const {
  expect_counts(node, 2, 1);
  Shape padded = node.operands[0].shape();
  expect_shape(node.operands[1].shape(), {padded.type, {}}, "the padding value");
  const size_t rank = padded.dims.size();
  require(low.size() == rank && high.size() == rank && interior.size() == rank,
          "{} does not suit {}", describe(), padded);
  for (size_t axis = 0; axis < rank; ++axis) {
    require(std::min({low[axis], high[axis], interior[axis]}) >= 0, "{} is negative", describe());
    int64_t& size = padded.dims[axis];
    size = checked_add(size, checked_mul(std::max<int64_t>(size - 1, 0), interior[axis]));
    size = checked_add(size, checked_add(low[axis], high[axis]));
  }
  expect_shape(node.shape(), padded, "the result");
}

void AxisAttrs::verify(const Node& node) const {
  expect_counts(node, std::max<size_t>(node.operands.size(), 1), 1);
  validate_axes({&axis, 1}, node.shape().rank(), "the axis");
  Shape part = node.shape();
  int64_t total = 0;
  for (const Value operand : node.operands) {
    if (operand.rank() == part.rank()) part.dims[axis] = operand.dims()[axis];
    expect_shape(operand.shape(), part, "an operand");
    total = checked_add(total, part.dims[axis]);
  }
  part.dims[axis] = total;
  expect_shape(node.shape(), part, "the result");
}

void ReduceAttrs::verify(const Node& node) const {
  require(!node.operands.empty() && !node.shapes.empty(), "expected an input");
  const Shape& input = node.operands[0].shape();
  validate_axes(axes, input.rank(), "the dimensions");
  require(std::ranges::is_sorted(axes), "the dimensions {} are not ascending", axes);
  const Dims kept = pick(input.dims, other_axes(input.rank(), axes));
  if (node.op == Op::Reduce) return verify_fold(node, kept);
  expect_counts(node, 2, 1);
  require(
      input.type == ElementType::F32 || input.type == ElementType::F64 || is_integer(input.type),
      "does not apply to {}", input.type);
  expect_shape(node.operands[1].shape(), input, "the second operand");
  expect_shape(node.shape(), {input.type, kept}, "the result");
}

void CumulateAttrs::verify(const Node& node) const {
  require(!node.operands.empty() && !node.shapes.empty(), "expected an input");
  validate_axes({&axis, 1}, node.operands[0].rank(), "the axis");
  verify_fold(node, node.operands[0].dims());
}

}  // namespace nybble::ir
