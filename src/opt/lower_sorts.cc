#include "opt/lower_sorts.h"

#include "expand/sort_keys.h"
#include "ir/match.h"
#include "ir/rewrite.h"
#include "ir/sort.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

Value element_at(Builder& builder, Value x, Value index) {
  return builder.reshape(builder.dynamic_slice(builder.reshape(x, {x.count()}), {index}, {1}), {});
}

// A comparator that is more than elementwise ops is called for one pair at a time.
Value compare(Builder& builder, const ir::Graph& comparator, const Values& arguments) {
  if (ir::is_scalar_function(comparator)) return builder.map(comparator, arguments)[0];
  const int64_t count = arguments[0].count();
  const Values answers = builder.for_loop(
      count, {builder.splat({Bool, {count}}, 0)}, arguments,
      [&](Builder& body, Value index, const Values& values) {
        Values pair(values.begin() + 1, values.end());
        for (Value& value : pair) value = element_at(body, value, index);
        const Value answer = body.reshape(body.inline_graph(comparator, pair)[0], {1});
        return Values{body.dynamic_update_slice(values[0], answer, {index})};
      });
  return builder.reshape(answers[0], arguments[0].dims());
}

// In each step of a bitonic sort, place i meets place i ^ mask. In this form the lesser element
// always goes to the lower place, so places past the end can be left out.
Tensor bitonic_masks(int64_t length) {
  Dims masks;
  for (int64_t half = 1; half < length; half *= 2) {
    masks.push_back(2 * half - 1);
    for (int64_t distance = half / 2; distance > 0; distance /= 2) masks.push_back(distance);
  }
  Tensor tensor = Tensor::zeros({I32, {std::ssize(masks)}});
  for (size_t i = 0; i < masks.size(); ++i) tensor.set_bits(i, masks[i]);
  return tensor;
}

Value exchange(Builder& builder, const ir::Graph& comparator, const Values& inputs, int64_t axis,
               Value positions, Value mask) {
  const Shape& shape = positions.shape();
  const Value place = builder.iota(shape, axis);
  const Value across = builder.binary(Op::Xor, place, builder.broadcast(mask, shape.dims));
  const Value exists = builder.binary(Op::Less, across, builder.splat(shape, shape.dims[axis]));
  const Value met = builder.take_along_axis(positions, builder.select(exists, across, place), axis);
  // The earlier of two elements stays first unless the later is less, which makes the sort stable.
  const Value earlier = builder.binary(Op::Minimum, positions, met);
  const Value later = builder.binary(Op::Maximum, positions, met);
  Values arguments;
  for (const Value input : inputs) {
    arguments.push_back(builder.take_along_axis(input, later, axis));
    arguments.push_back(builder.take_along_axis(input, earlier, axis));
  }
  const Value takes_later = builder.binary(Op::Equal, compare(builder, comparator, arguments),
                                           builder.binary(Op::Less, place, across));
  return builder.select(takes_later, later, earlier);
}

Value argsort_by_network(Builder& builder, const ir::Graph& comparator, const Values& inputs,
                         int64_t axis) {
  const Dims& dims = inputs[0].dims();
  const Tensor masks = bitonic_masks(dims[axis]);
  return builder.for_loop(
      masks.shape.count(), {builder.iota({I32, dims}, axis)}, inputs,
      [&](Builder& body, Value step, const Values& values) {
        const Value mask = element_at(body, body.constant(masks), step);
        return Values{exchange(body, comparator, Values(values.begin() + 1, values.end()), axis,
                               values[0], mask)};
      })[0];
}

std::optional<Values> lower(Builder& builder, const ir::Node& node) {
  if (node.op != Op::Sort) return std::nullopt;
  const int64_t axis = node.attrs<ir::SortAttrs>().axis;
  const int64_t length = node.shape().dims[axis];
  Values values = node.operands;
  if (length <= 1 || node.shape().count() == 0) return values;
  require(length <= INT32_MAX, "sorting {} elements is past the limit of 2^31 - 1", length);
  const ir::Graph& comparator = *node.regions[0];
  const auto keys = expand::find_sort_keys(builder, comparator, values);
  const Value positions = keys ? expand::argsort(builder, *keys, axis)
                               : argsort_by_network(builder, comparator, values, axis);
  const Value unsorted = builder.iota(positions.shape(), axis);  // What argsort passes along.
  for (Value& value : values)
    value = value == unsorted ? positions : builder.take_along_axis(value, positions, axis);
  return values;
}

}  // namespace

ir::Region lower_sorts(const ir::Region& graph, const Settings& /*settings*/) {
  return contains(*graph, Op::Sort) ? ir::rewrite(*graph, lower) : graph;
}

}  // namespace nybble::opt
