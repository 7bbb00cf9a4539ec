// CHLO's ops, however they arrive: as themselves, as composites or as custom calls.
#include <algorithm>

#include "expand/special_functions.h"
#include "reader/import/elementwise.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

Values import_special(Site& site) {
  std::string_view name = site.op.name;
  if (name == "stablehlo.composite") name = site.attributes.string("name");
  if (name == "stablehlo.custom_call") name = site.attributes.string("call_target_name");
  name.remove_prefix(name.find('.') + 1);
  if (name.starts_with("broadcast_")) name.remove_prefix(name.find('_') + 1);
  if (site.op.name == "stablehlo.composite" && !expand::is_special_function(name)) {
    return site.decompose();
  }
  return {expand::build_special_function(site.builder, name, site.operands)};
}

// NumPy's broadcasting, unless broadcast_dimensions places the operand of lower rank.
template <Values (*kImport)(Site&)>
Values broadcasting(Site& site) {
  const int rank = std::ranges::max(site.operands, {}, &Value::rank).rank();
  const auto axes_of = [&](Value x) {
    Dims axes = site.attributes.integers("broadcast_dimensions");
    if (axes.empty() || x.rank() == rank) axes = other_axes(rank, sequence(rank - x.rank()));
    validate_axes(axes, rank, "broadcast_dimensions");
    require(axes.size() == x.rank(), "broadcast_dimensions {} do not suit {}", axes, x.shape());
    return axes;
  };
  Dims dims(rank, 1);
  for (const Value x : site.operands) {
    const Dims axes = axes_of(x);
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dims()[axis] != 1) dims[axes[axis]] = x.dims()[axis];
    }
  }
  for (Value& x : site.operands) x = site.builder.broadcast(x, dims, axes_of(x));
  return kImport(site);
}

template <Op kOp>
constexpr auto kBroadcasting = broadcasting<import_elementwise<kOp>>;

Values import_constant_like(Site& site) {
  const Attribute& value = site.attributes.get("value");
  const Shape shape{site.result_element(), site.operand().dims()};
  if (value.kind == Attribute::Kind::Struct) {
    const Shape part{real_type(shape.type), shape.dims};
    return {site.builder.binary(Op::Complex, site.builder.splat(part, value.fields.number("real")),
                                site.builder.splat(part, value.fields.number("imag")))};
  }
  value.as_number();
  require(value.type->element == shape.type, "the value {} is not an element of {}", value, shape);
  return {site.builder.splat_bits(shape, value.integer)};
}

// The body takes a slice of each input and then the carries, and returns a slice of each output and
// then the carries.
Values import_scan(Site& site) {
  Builder& builder = site.builder;
  const Block& block = site.regions(1)[0];
  const std::vector<Shape> parameters = site.importer.argument_shapes(block);
  require(parameters.size() == site.operands.size(), "the body must take every operand");
  size_t inputs = 0;
  while (inputs < parameters.size() && site.operands[inputs].rank() > parameters[inputs].rank()) {
    ++inputs;
  }
  const Closure body = site.importer.close({&block, 1}, parameters);
  const size_t carries = parameters.size() - inputs;
  require(body.graph().results.size() >= carries, "the body must return every carry");
  const size_t outputs = body.graph().results.size() - carries;
  const int64_t axis = site.attributes.integer("dimension");
  const auto check_axis = [&](int rank) { validate_axes({&axis, 1}, rank, "the dimension"); };
  for (size_t i = 0; i < inputs; ++i) check_axis(site.operands[i].rank());
  const int64_t steps = inputs == 0 || site.attributes.find("scan_dim_size") != nullptr
                            ? site.attributes.integer("scan_dim_size")
                            : site.operand().dims()[axis];
  for (const Value input : site.operand_range(0, inputs)) {
    require(input.dims()[axis] == steps, "dimension {} of {} is not the scan's size, {}", axis,
            input.shape(), steps);
  }
  const Dims segments = site.attributes.integers("operandSegmentSizes");
  require(segments.empty() || segments[0] == inputs,
          "the body must take a slice of each input, and each initial value whole");

  Values state;
  for (size_t i = 0; i < outputs; ++i) {
    Shape shape = body.graph().results[i].shape();
    check_axis(shape.rank() + 1);
    shape.dims.insert(shape.dims.begin() + axis, steps);
    state.push_back(builder.splat(shape, 0));
  }
  state = join(state, site.operand_range(inputs));
  if (steps == 0) return state;
  const auto step = [&](Builder& b, Value counter, const Values& x) {
    if (site.attributes.flag("is_reverse")) {
      counter = b.binary(Op::Subtract, b.splat_bits(counter.shape(), steps - 1), counter);
    }
    const auto window = [&](Value array) {
      std::pair place(Values(array.rank(), b.scalar(counter.type(), 0)), array.dims());
      place.first[axis] = counter;
      place.second[axis] = 1;
      return place;
    };
    Values arguments(x.begin() + state.size(), x.end());
    for (size_t i = 0; i < inputs; ++i) {
      const auto [starts, sizes] = window(arguments[i]);
      arguments[i] = b.reshape(b.dynamic_slice(arguments[i], starts, sizes), parameters[i].dims);
    }
    arguments.insert(arguments.begin() + inputs, x.begin() + outputs, x.begin() + state.size());
    Values next = b.inline_graph(body.graph(), arguments);
    for (size_t i = 0; i < outputs; ++i) {
      const auto [starts, sizes] = window(x[i]);
      next[i] = b.dynamic_update_slice(x[i], b.reshape(next[i], sizes), starts);
    }
    return next;
  };
  return builder.for_loop(steps, state, join(site.operand_range(0, inputs), body.captures), step);
}

constexpr OpImporter kImporters[] = {
    {"chlo._asin_acos_kernel", 1, import_special},
    {"chlo.acos", 1, import_special},
    {"chlo.acosh", 1, import_special},
    {"chlo.asin", 1, import_special},
    {"chlo.asinh", 1, import_special},
    {"chlo.atan", 1, import_special},
    {"chlo.atanh", 1, import_special},
    {"chlo.bessel_i1e", 1, import_special},
    {"chlo.broadcast_add", 2, kBroadcasting<Op::Add>},
    {"chlo.broadcast_and", 2, kBroadcasting<Op::And>},
    {"chlo.broadcast_atan2", 2, kBroadcasting<Op::Atan2>},
    {"chlo.broadcast_compare", 2, broadcasting<import_compare>},
    {"chlo.broadcast_complex", 2, kBroadcasting<Op::Complex>},
    {"chlo.broadcast_divide", 2, kBroadcasting<Op::Divide>},
    {"chlo.broadcast_maximum", 2, kBroadcasting<Op::Maximum>},
    {"chlo.broadcast_minimum", 2, kBroadcasting<Op::Minimum>},
    {"chlo.broadcast_multiply", 2, kBroadcasting<Op::Multiply>},
    {"chlo.broadcast_next_after", 2, broadcasting<import_special>},
    {"chlo.broadcast_or", 2, kBroadcasting<Op::Or>},
    {"chlo.broadcast_polygamma", 2, broadcasting<import_special>},
    {"chlo.broadcast_power", 2, kBroadcasting<Op::Power>},
    {"chlo.broadcast_remainder", 2, kBroadcasting<Op::Remainder>},
    {"chlo.broadcast_select", 3, broadcasting<import_select>},
    {"chlo.broadcast_shift_left", 2, kBroadcasting<Op::ShiftLeft>},
    {"chlo.broadcast_shift_right_arithmetic", 2, kBroadcasting<Op::ShiftRightArithmetic>},
    {"chlo.broadcast_shift_right_logical", 2, kBroadcasting<Op::ShiftRightLogical>},
    {"chlo.broadcast_subtract", 2, kBroadcasting<Op::Subtract>},
    {"chlo.broadcast_xor", 2, kBroadcasting<Op::Xor>},
    {"chlo.broadcast_zeta", 2, broadcasting<import_special>},
    {"chlo.conj", 1, import_special},
    {"chlo.constant_like", 1, import_constant_like},
    {"chlo.cosh", 1, import_special},
    {"chlo.digamma", 1, import_special},
    {"chlo.erf", 1, import_special},
    {"chlo.erf_inv", 1, import_special},
    {"chlo.erfc", 1, import_special},
    {"chlo.is_inf", 1, import_special},
    {"chlo.is_neg_inf", 1, import_special},
    {"chlo.is_pos_inf", 1, import_special},
    {"chlo.lgamma", 1, import_special},
    {"chlo.mulhi", 2, import_special},
    {"chlo.next_after", 2, import_special},
    {"chlo.polygamma", 2, import_special},
    {"chlo.scan", kVariadic, import_scan},
    {"chlo.sinh", 1, import_special},
    {"chlo.square", 1, import_special},
    {"chlo.tan", 1, import_special},
    {"chlo.zeta", 2, import_special},
    {"composite chlo.acos", 1, import_special},
    {"composite chlo.acosh", 1, import_special},
    {"composite chlo.asin", 1, import_special},
    {"composite chlo.asinh", 1, import_special},
    {"composite chlo.atanh", 1, import_special},
    {"composite chlo.cosh", 1, import_special},
    {"composite chlo.erf", 1, import_special},
    {"composite chlo.erf_inv", 1, import_special},
    {"composite chlo.erfc", 1, import_special},
    {"composite chlo.mulhi", 2, import_special},
    {"composite chlo.polygamma", 2, import_special},
    {"composite chlo.sinh", 1, import_special},
    {"composite chlo.zeta", 2, import_special},
    {"custom_call mhlo.acos", 1, import_special},
    {"custom_call mhlo.acosh", 1, import_special},
    {"custom_call mhlo.asin", 1, import_special},
    {"custom_call mhlo.asinh", 1, import_special},
    {"custom_call mhlo.atanh", 1, import_special},
    {"custom_call mhlo.cosh", 1, import_special},
    {"custom_call mhlo.erf", 1, import_special},
    {"custom_call mhlo.sinh", 1, import_special},
    {"custom_call mhlo.tan", 1, import_special},
};

}  // namespace

OpImporters chlo_importers() { return kImporters; }

}  // namespace nybble::reader
