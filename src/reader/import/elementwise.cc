#include "reader/import/elementwise.h"

#include <limits>

#include "expand/sort_keys.h"

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

Value spread_scalar(ir::Builder& builder, Value x, const Dims& dims) {
  return x.rank() == 0 ? builder.broadcast(x, dims) : x;
}

Values import_clamp(Site& site) {
  ir::Builder& builder = site.builder;
  const Value x = site.operand(1);
  const Value low = spread_scalar(builder, site.operand(0), x.dims());
  const Value high = spread_scalar(builder, site.operand(2), x.dims());
  return {builder.binary(Op::Minimum, builder.binary(Op::Maximum, x, low), high)};
}

Values import_convert(Site& site) {
  return {site.builder.convert(site.operand(), site.result_element())};
}

Values import_bitcast(Site& site) {
  ir::Builder& builder = site.builder;
  const auto as_bits = [](ElementType type) {
    return type == ElementType::Bool ? ElementType::U1 : type;
  };
  const Value x = builder.convert(site.operand(), as_bits(site.operand().type()));
  Shape shape{as_bits(site.result_element()), x.dims()};
  const int from = bit_width(x.type());
  const int to = bit_width(shape.type);
  if (from > to) shape.dims.push_back(from / to);
  if (from < to) {
    require(x.rank() > 0 && x.dims().back() * from == to,
            "the last dimension of {} must hold the bits of one {}", x.shape(), shape.type);
    shape.dims.pop_back();
  }
  const bool is_elementwise = from == to && !is_complex(x.type()) && !is_complex(shape.type);
  const Value result =
      is_elementwise ? builder.bitcast(x, shape.type) : builder.reinterpret(x, shape);
  return {builder.convert(result, site.result_element())};
}

Values import_reduce_precision(Site& site) {
  return site.builder.add({Op::ReducePrecision,
                           site.operands,
                           {site.operand().shape()},
                           ir::ReducePrecisionAttrs{site.attributes.integer("exponent_bits"),
                                                    site.attributes.integer("mantissa_bits")}});
}

struct Comparison {
  Op op;
  bool swapped;
};

constexpr Enumerator<Comparison> kDirections[] = {
    {"EQ", {Op::Equal, false}}, {"NE", {Op::NotEqual, false}},  {"LT", {Op::Less, false}},
    {"GT", {Op::Less, true}},   {"LE", {Op::LessEqual, false}}, {"GE", {Op::LessEqual, true}},
};

// The two zeros are equal, and so are all NaNs, which come last.
Value weak_order_key(ir::Builder& builder, Value x) {
  require(is_float(x.type()), "WEAKORDER does not apply to {}", x.type());
  // Not every narrow format has a positive NaN.
  if (is_narrow_float(x.type())) x = builder.convert(x, ElementType::F32);
  const Value zero = builder.splat(x.shape(), 0);
  const Value nan = builder.splat(x.shape(), std::numeric_limits<double>::quiet_NaN());
  const Value number = builder.select(builder.binary(Op::Equal, x, zero), zero, x);
  return expand::total_order_key(builder,
                                 builder.select(builder.binary(Op::NotEqual, x, x), nan, number));
}

Value own_key(ir::Builder& /*builder*/, Value x) { return x; }

constexpr Enumerator<decltype(&own_key)> kOrders[] = {
    {"NOTYPE", own_key},
    {"FLOAT", own_key},
    {"SIGNED", own_key},
    {"UNSIGNED", own_key},
    {"TOTALORDER", expand::total_order_key},
    {"WEAKORDER", weak_order_key},
};

constexpr OpImporter kImporters[] = {
    {"stablehlo.abs", 1, import_elementwise<Op::Abs>},
    {"stablehlo.add", 2, import_elementwise<Op::Add>},
    {"stablehlo.and", 2, import_elementwise<Op::And>},
    {"stablehlo.atan2", 2, import_elementwise<Op::Atan2>},
    {"stablehlo.bitcast_convert", 1, import_bitcast, Quantized::Stored},
    {"stablehlo.cbrt", 1, import_elementwise<Op::Cbrt>},
    {"stablehlo.ceil", 1, import_elementwise<Op::Ceil>},
    {"stablehlo.clamp", 3, import_clamp},
    {"stablehlo.compare", 2, import_compare},
    {"stablehlo.complex", 2, import_elementwise<Op::Complex>},
    {"stablehlo.convert", 1, import_convert},
    {"stablehlo.cosine", 1, import_elementwise<Op::Cos>},
    {"stablehlo.count_leading_zeros", 1, import_elementwise<Op::CountLeadingZeros>},
    {"stablehlo.divide", 2, import_elementwise<Op::Divide>},
    {"stablehlo.exp2", 1, import_elementwise<Op::Exp2>},
    {"stablehlo.exponential", 1, import_elementwise<Op::Exp>},
    {"stablehlo.exponential_minus_one", 1, import_elementwise<Op::Expm1>},
    {"stablehlo.floor", 1, import_elementwise<Op::Floor>},
    {"stablehlo.fma", 3, import_elementwise<Op::MultiplyAdd>},
    {"stablehlo.imag", 1, import_elementwise<Op::Imag>},
    {"stablehlo.is_finite", 1, import_elementwise<Op::IsFinite>},
    {"stablehlo.log", 1, import_elementwise<Op::Log>},
    {"stablehlo.log2", 1, import_elementwise<Op::Log2>},
    {"stablehlo.log_plus_one", 1, import_elementwise<Op::Log1p>},
    {"stablehlo.logistic", 1, import_elementwise<Op::Logistic>},
    {"stablehlo.maximum", 2, import_elementwise<Op::Maximum>},
    {"stablehlo.minimum", 2, import_elementwise<Op::Minimum>},
    {"stablehlo.multiply", 2, import_elementwise<Op::Multiply>},
    {"stablehlo.negate", 1, import_elementwise<Op::Negate>},
    {"stablehlo.not", 1, import_elementwise<Op::Not>},
    {"stablehlo.or", 2, import_elementwise<Op::Or>},
    {"stablehlo.popcnt", 1, import_elementwise<Op::Popcount>},
    {"stablehlo.power", 2, import_elementwise<Op::Power>},
    {"stablehlo.real", 1, import_elementwise<Op::Real>},
    {"stablehlo.reduce_precision", 1, import_reduce_precision},
    {"stablehlo.remainder", 2, import_elementwise<Op::Remainder>},
    {"stablehlo.round_nearest_afz", 1, import_elementwise<Op::RoundAway>},
    {"stablehlo.round_nearest_even", 1, import_elementwise<Op::RoundEven>},
    {"stablehlo.rsqrt", 1, import_elementwise<Op::Rsqrt>},
    {"stablehlo.select", 3, import_select},
    {"stablehlo.shift_left", 2, import_elementwise<Op::ShiftLeft>},
    {"stablehlo.shift_right_arithmetic", 2, import_elementwise<Op::ShiftRightArithmetic>},
    {"stablehlo.shift_right_logical", 2, import_elementwise<Op::ShiftRightLogical>},
    {"stablehlo.sign", 1, import_elementwise<Op::Sign>},
    {"stablehlo.sine", 1, import_elementwise<Op::Sin>},
    {"stablehlo.sqrt", 1, import_elementwise<Op::Sqrt>},
    {"stablehlo.subtract", 2, import_elementwise<Op::Subtract>},
    {"stablehlo.tan", 1, import_elementwise<Op::Tan>},
    {"stablehlo.tanh", 1, import_elementwise<Op::Tanh>},
    {"stablehlo.xor", 2, import_elementwise<Op::Xor>},
};

}  // namespace

Values import_compare(Site& site) {
  const Comparison comparison = enum_attribute(site, "comparison_direction", kDirections);
  Value a = site.operand(0);
  Value b = site.operand(1);
  require(a.shape() == b.shape(), "operands {} and {} do not match", a.shape(), b.shape());
  if (site.attributes.find("compare_type") != nullptr) {
    const auto key = enum_attribute(site, "compare_type", kOrders);
    a = key(site.builder, a);
    b = key(site.builder, b);
  }
  if (comparison.swapped) std::swap(a, b);
  return {site.builder.binary(comparison.op, a, b)};
}

Values import_select(Site& site) {
  const Value condition = spread_scalar(site.builder, site.operand(0), site.operand(1).dims());
  return {site.builder.select(condition, site.operand(1), site.operand(2))};
}

OpImporters elementwise_importers() { return kImporters; }

}  // namespace nybble::reader
