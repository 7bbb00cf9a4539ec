// The builder's elementwise ops, reductions and loops.
#include <algorithm>

#include "ir/builder.h"
#include "ir/match.h"
#include "ir/verifier.h"

namespace nybble::ir {
namespace {

Dims reduced_dims(Value input, const Dims& axes) {
  return pick(input.dims(), other_axes(input.rank(), axes));
}

}  // namespace

Value Builder::elementwise(Op op, const Values& operands) {
  require(!operands.empty(), "{}: expected an operand", info(op).name);
  const Value last = operands.back();
  return add_one(op, operands, {elementwise_type(op, last.type()), last.dims()});
}

Value Builder::convert(Value x, ElementType type) {
  return x.type() == type ? x : add_one(Op::Convert, {x}, {type, x.dims()});
}

Value Builder::bitcast(Value x, ElementType type) {
  return x.type() == type ? x : add_one(Op::Bitcast, {x}, {type, x.dims()});
}

Values Builder::reduce(const Values& inputs, const Values& initial, ReduceAttrs attrs,
                       Region combiner) {
  std::ranges::sort(attrs.axes);
  Node draft{Op::Reduce, inputs, {}, attrs, {std::move(combiner)}};
  draft.operands.insert(draft.operands.end(), initial.begin(), initial.end());
  for (const Value input : inputs) {
    draft.shapes.push_back({input.type(), reduced_dims(input, attrs.axes)});
  }
  return add(std::move(draft));
}

Value Builder::reduce(Value x, const Dims& axes, Op combiner) {
  const uint64_t bits = combiner == Op::Add ? 0 : identity_bits(combiner, real_type(x.type()));
  const Value initial = splat_bits({x.type(), {}}, bits);
  return reduce({x}, {initial}, {axes}, binary_region(combiner, x.type()))[0];
}

Value Builder::sum_products(Value a, Value b, Dims axes) {
  std::ranges::sort(axes);
  return add_one(Op::SumProducts, {a, b}, {a.type(), reduced_dims(a, axes)}, ReduceAttrs{axes});
}

Values Builder::while_loop(const Values& carried, const Values& invariant,
                           FunctionRef<Value(Builder&, const Values&)> condition,
                           FunctionRef<Values(Builder&, const Values&)> body) {
  Node draft{Op::While, carried, shapes_of(carried)};
  draft.operands.insert(draft.operands.end(), invariant.begin(), invariant.end());
  const std::vector<Shape> parameters = shapes_of(draft.operands);
  draft.regions.push_back(make_region(parameters, [&](Builder& builder, const Values& values) {
    builder.set_location(location_);
    return Values{condition(builder, values)};
  }));
  draft.regions.push_back(make_region(parameters, [&](Builder& builder, const Values& values) {
    builder.set_location(location_);
    return body(builder, values);
  }));
  return add(std::move(draft));
}

Values Builder::for_loop(int64_t count, const Values& carried, const Values& invariant,
                         FunctionRef<Values(Builder&, Value, const Values&)> body) {
  require(count <= INT32_MAX, "a loop of {} steps is past the limit of 2^31 - 1", count);
  Values counted = carried;
  counted.insert(counted.begin(), scalar(ElementType::I32, 0));
  Values results = while_loop(
      counted, invariant,
      [&](Builder& builder, const Values& values) {
        const Value limit = builder.scalar(ElementType::I32, static_cast<double>(count));
        return builder.binary(Op::Less, values[0], limit);
      },
      [&](Builder& builder, const Values& values) {
        Values next = body(builder, values[0], Values(values.begin() + 1, values.end()));
        const Value one = builder.scalar(ElementType::I32, 1);
        next.insert(next.begin(), builder.binary(Op::Add, values[0], one));
        return next;
      });
  results.erase(results.begin());
  return results;
}

Region binary_region(Op op, ElementType type) {
  return make_region({{type, {}}, {type, {}}}, [op](Builder& builder, const Values& values) {
    return Values{builder.elementwise(op, values)};
  });
}

}  // namespace nybble::ir
