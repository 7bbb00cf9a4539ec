#include "reader/import/scalar_regions.h"

#include "ir/match.h"
#include "ir/scatter.h"
#include "reader/import/arg_extremum.h"
#include "reader/import/quantization.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

Values part(const Values& values, size_t first, size_t count) {
  return {values.begin() + first, values.begin() + first + count};
}

Values last(const Values& values, size_t count) {
  return part(values, values.size() - count, count);
}

Values reshape_all(Builder& builder, Values values, const Dims& dims) {
  for (Value& value : values) value = builder.reshape(value, dims);
  return values;
}

Values elements_at(Builder& builder, Values arrays, Value position) {
  for (Value& x : arrays) x = builder.reshape(builder.dynamic_slice(x, {position}, {1}), {});
  return arrays;
}

Values with_elements(Builder& builder, Values arrays, const Values& scalars, Value position) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    arrays[i] =
        builder.dynamic_update_slice(arrays[i], builder.reshape(scalars[i], {1}), {position});
  }
  return arrays;
}

void expect_equal_dims(const Values& values) {
  for (const Value value : values) {
    require(value.dims() == values[0].dims(), "the dimensions of {} and {} differ",
            values[0].shape(), value.shape());
  }
}

}  // namespace

Value promote_operand(const Site& site, size_t index, const Type& to) {
  const Value operand = site.operand(index);
  const Type& from = *site.operand_types[index];
  return from.quantization && to.quantization ? requantize(site.builder, operand, from, to)
                                              : site.builder.convert(operand, to.element);
}

Closure close_scalar_region(const Site& site, const Block& block, size_t count) {
  const std::vector<Shape> parameters = site.importer.argument_shapes(block);
  require(parameters.size() == count, "the region takes {} arguments, but should take {}",
          parameters.size(), count);
  Closure closure = site.importer.close({&block, 1}, parameters);
  for (const Value value :
       join(part(closure.graph().parameters, 0, count), closure.graph().results)) {
    require(value.rank() == 0, "the region must take and return scalars, not {}", value.shape());
  }
  return closure;
}

Combination read_combination(const Site& site, const Block& block, const CombinedOperands& at) {
  const size_t count = at.count;
  Values inputs = site.operand_range(at.inputs, count);
  Values more = site.operand_range(at.more, count);
  Closure closure = close_scalar_region(site, block, 2 * count);
  const Values& parameters = closure.graph().parameters;
  const std::vector<Shape> scalars = ir::shapes_of(closure.graph().results);
  require(scalars == ir::shapes_of(part(parameters, 0, count)) &&
              scalars == ir::shapes_of(part(parameters, count, count)),
          "the region must take two sets of the types that it returns");
  const std::vector<const Type*> declared = site.importer.argument_types(block);
  for (size_t i = 0; i < count; ++i) {
    const ElementType from = inputs[i].type();
    const ElementType to = scalars[i].type;
    const bool same_kind = is_integer(from) ? is_integer(to) : info(from).kind == info(to).kind;
    require(more[i].type() == from && same_kind && bit_width(from) <= bit_width(to),
            "a region over {} cannot combine {} and {}", to, from, more[i].type());
    inputs[i] = promote_operand(site, at.inputs + i, *declared[i]);
    more[i] = promote_operand(site, at.more + i, *declared[i]);
  }
  return {std::move(closure), std::move(inputs), std::move(more)};
}

bool is_elementwise(const Closure& closure) {
  return closure.captures.empty() && ir::is_scalar_function(closure.graph());
}

Values apply_to_elements(Builder& builder, const Closure& function, const Values& arguments) {
  expect_equal_dims(arguments);
  const Dims& dims = arguments[0].dims();
  if (ir::is_scalar_function(function.graph())) {
    Values captures = function.captures;
    for (Value& capture : captures) capture = builder.broadcast(capture, dims);
    return builder.map(function.graph(), join(arguments, captures));
  }
  const int64_t count = product(dims);
  Values outputs;
  for (const Value result : function.graph().results) {
    outputs.push_back(builder.splat({result.type(), {count}}, 0));
  }
  if (count == 0) return reshape_all(builder, outputs, dims);
  const size_t width = outputs.size();
  outputs = builder.for_loop(
      count, outputs, join(reshape_all(builder, arguments, {count}), function.captures),
      [&](Builder& body, Value i, const Values& state) {
        const Values scalars = elements_at(body, part(state, width, arguments.size()), i);
        const Values results = body.inline_graph(
            function.graph(), join(scalars, last(state, function.captures.size())));
        return with_elements(body, part(state, 0, width), results, i);
      });
  return reshape_all(builder, outputs, dims);
}

Values reduce_with(Builder& builder, const Closure& combiner, const Values& inputs,
                   const Values& initial, const Dims& axes) {
  expect_equal_dims(inputs);
  validate_axes(axes, inputs[0].rank(), "the dimensions");
  if (is_elementwise(combiner)) {
    // The spec lets us regroup the elements, but not reorder them.
    if (ir::monoid_of(combiner.graph())) {
      return builder.reduce(inputs, initial, {axes}, combiner.regions[0]);
    }
    const ir::Region commutative = commutative_arg_extremum(combiner.graph());
    return builder.reduce(inputs, initial, {axes, commutative == nullptr},
                          commutative ? commutative : combiner.regions[0]);
  }
  const Dims kept = other_axes(inputs[0].rank(), axes);
  const Dims reduced = other_axes(inputs[0].rank(), kept);
  const Dims dims = pick(inputs[0].dims(), kept);
  const int64_t steps = product(pick(inputs[0].dims(), reduced));
  const int64_t width = product(dims);
  const size_t count = inputs.size();
  Values totals;
  Values rows;
  for (size_t i = 0; i < count; ++i) {
    totals.push_back(builder.broadcast(initial[i], {1, width}));
    rows.push_back(
        builder.reshape(builder.transpose(inputs[i], concat(reduced, kept)), {steps, width}));
  }
  if (steps == 0) return reshape_all(builder, totals, dims);
  totals = builder.for_loop(
      steps, totals, join(rows, combiner.captures),
      [&](Builder& body, Value step, const Values& state) {
        Values row = part(state, count, count);
        for (Value& x : row) {
          x = body.dynamic_slice(x, {step, body.scalar(ElementType::I32, 0)}, {1, width});
        }
        return apply_to_elements(body, {combiner.regions, last(state, combiner.captures.size())},
                                 join(part(state, 0, count), row));
      });
  return reshape_all(builder, totals, dims);
}

Values scatter_with(Builder& builder, const Closure& combiner, const Values& targets,
                    const Values& updates, const Values& indices, const ir::ScatterAttrs& attrs) {
  const size_t count = targets.size();
  if (is_elementwise(combiner)) {
    ir::Node draft{Op::Scatter, join(join(targets, updates), indices), ir::shapes_of(targets),
                   attrs};
    const bool overwrites = combiner.graph().results == last(combiner.graph().parameters, count);
    if (!overwrites) draft.regions = combiner.regions;
    return builder.add(std::move(draft));
  }
  expect_equal_dims(targets);
  expect_equal_dims(updates);
  const int64_t steps = updates[0].count();
  if (steps == 0 || targets[0].count() == 0) return targets;
  const Value positions = ir::scatter_positions(builder, updates[0].dims(), indices, attrs);
  const Values results = builder.for_loop(
      steps, reshape_all(builder, targets, {targets[0].count()}),
      join(reshape_all(builder, join(updates, {positions}), {steps}), combiner.captures),
      [&](Builder& body, Value step, const Values& state) {
        const Values item = elements_at(body, part(state, count, count + 1), step);
        const Value position = item.back();
        const Values old = elements_at(body, part(state, 0, count), position);
        Values combined = body.inline_graph(
            combiner.graph(),
            join(join(old, part(item, 0, count)), last(state, combiner.captures.size())));
        const Value dropped = body.binary(Op::Less, position, body.scalar(ElementType::I64, 0));
        for (size_t i = 0; i < count; ++i) combined[i] = body.select(dropped, old[i], combined[i]);
        return with_elements(body, part(state, 0, count), combined, position);
      });
  return reshape_all(builder, results, targets[0].dims());
}

Value flat_positions(Builder& builder, const Dims& dims) {
  const int64_t count = product(dims);
  const ElementType type = count <= INT32_MAX ? ElementType::I32 : ElementType::I64;
  return builder.reshape(builder.iota({type, {count}}, 0), dims);
}

}  // namespace nybble::reader
