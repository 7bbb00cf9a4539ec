#include "opt/sums/row_updates.h"

#include <algorithm>

#include "expand/function_routine.h"
#include "ir/match.h"
#include "ir/scatter.h"
#include "library/merge_rows.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

struct Rows {
  Value places;  // I64[rows], in the flattened target. -1 drops a row.
  Value values;  // [rows, width]
};

int64_t own_row_width(const Node& scatter) {
  const auto& attrs = scatter.attrs<ir::ScatterAttrs>();
  const Dims& dims = ir::ScatterOperands(scatter).dims();
  const auto starts_at_multiples = [&](int64_t width, int outer_axes) {
    for (int axis = 0; axis < outer_axes; ++axis) {
      if (dims[axis] > 1 && attrs.strides[axis] % width != 0) return false;
    }
    return std::ranges::all_of(attrs.ranges, [&](const ir::IndexRange& range) {
      return range.limit == 0 || range.stride % width == 0;
    });
  };
  int64_t best = 1;
  int64_t width = 1;
  for (int axis = static_cast<int>(dims.size()) - 1; axis >= 0; --axis) {
    if (dims[axis] == 1) continue;
    const bool is_window =
        std::ranges::all_of(ir::ScatterOperands(scatter).indices,
                            [&](Value index) { return ir::is_uniform_along(index, axis); });
    if (attrs.strides[axis] != width || !is_window) break;
    width *= dims[axis];
    if (starts_at_multiples(width, axis)) best = width;
  }
  return best;
}

int64_t row_width(std::span<const Node> scatters) {
  const int64_t width = own_row_width(scatters[0]);
  const auto agrees = [&](const Node& scatter) { return own_row_width(scatter) == width; };
  return std::ranges::all_of(scatters, agrees) ? width : 1;
}

Rows rows_of(Builder& builder, std::span<const Node> scatters, ElementType type) {
  const int64_t width = row_width(scatters);
  Values places;
  Values values;
  for (const Node& scatter : scatters) {
    const Value updates = ir::ScatterOperands(scatter).updates[0];
    const int64_t rows = updates.count() / width;
    const Value positions =
        ir::scatter_positions(builder, updates.dims(), ir::ScatterOperands(scatter).indices,
                              scatter.attrs<ir::ScatterAttrs>());
    places.push_back(builder.view(positions, {rows}, {width}));
    values.push_back(builder.reshape(builder.convert(updates, type), {rows, width}));
  }
  return {builder.concatenate(places, 0), builder.concatenate(values, 0)};
}

// Generated code can compare every pair of a few rows, which keeps a loop in one kernel.
bool are_few(int64_t rows, int64_t width) {
  return rows <= 4 || (rows <= 64 && rows * rows * width <= 4096);
}

Rows merge_by_pairs(Builder& builder, const Rows& rows) {
  const int64_t count = rows.places.count();
  const Dims pairs = {count, count};
  const Value meet = builder.binary(Op::Equal, builder.broadcast(rows.places, pairs, {0}),
                                    builder.broadcast(rows.places, pairs, {1}));
  const Value earlier =
      builder.binary(Op::Less, builder.iota({I32, pairs}, 0), builder.iota({I32, pairs}, 1));
  const Value is_repeat = builder.reduce(builder.binary(Op::And, meet, earlier), {0}, Op::Or);
  const Dims terms = {count, count, rows.values.dims()[1]};
  const Value met = builder.select(builder.broadcast(meet, terms, {0, 1}),
                                   builder.broadcast(rows.values, terms, {0, 2}),
                                   builder.splat({rows.values.type(), terms}, 0));
  return {builder.select(is_repeat, builder.splat(rows.places.shape(), -1), rows.places),
          builder.reduce(met, {0}, Op::Add)};
}

template <class T>
Rows merge_by_hashing(Builder& builder, const Rows& rows) {
  const Shape& shape = rows.values.shape();
  const auto merge = [count = shape.dims[0], width = shape.dims[1]](const ir::RoutineCall& call) {
    library::merge_rows<T>(
        {count, width, reinterpret_cast<const int64_t*>(call.inputs[0]),
         reinterpret_cast<const T*>(call.inputs[1]), reinterpret_cast<int64_t*>(call.outputs[0]),
         reinterpret_cast<T*>(call.outputs[1])},
        call.pool);
  };
  const Values merged =
      ir::call_routine(builder,
                       expand::function_routine(fmt::format("merge_rows {}", shape),
                                                static_cast<double>(shape.count()), merge),
                       {rows.places, rows.values}, {rows.places.shape(), shape});
  return {merged[0], merged[1]};
}

}  // namespace

int64_t merging_cost(std::span<const Node> scatters) {
  constexpr int64_t kCallCost = 2048;
  constexpr int64_t kRowCost = 16;
  int64_t count = 0;
  for (const Node& scatter : scatters) count += ir::ScatterOperands(scatter).updates[0].count();
  const int64_t width = row_width(scatters);
  const int64_t rows = count / width;
  return 4 * count + (are_few(rows, width) ? rows * count / 2 : kCallCost + kRowCost * rows);
}

Value add_merged(Builder& builder, Value target, std::span<const Node> scatters) {
  const bool is_double = target.type() == F64;
  const Rows all = rows_of(builder, scatters, is_double ? F64 : F32);
  const Dims& dims = all.values.dims();
  const Rows merged = are_few(dims[0], dims[1]) ? merge_by_pairs(builder, all)
                      : is_double               ? merge_by_hashing<double>(builder, all)
                                                : merge_by_hashing<float>(builder, all);
  const ir::ScatterAttrs attrs{
      .strides = {0, 1}, .ranges = {{target.count() - dims[1], 1}}, .most_repeats = 1};
  return builder.add({Op::Scatter,
                      {target, builder.convert(merged.values, target.type()),
                       builder.broadcast(merged.places, dims, {0})},
                      {target.shape()},
                      attrs,
                      {ir::binary_region(Op::Add, target.type())}})[0];
}

}  // namespace nybble::opt
