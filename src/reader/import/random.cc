#include <atomic>
#include <cmath>
#include <numbers>

#include "ir/routine.h"
#include "reader/import/random_bits.h"
#include "reader/import/site.h"
#include "schedule/fold.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

Values import_rng_bit_generator(Site& site) {
  constexpr Enumerator<decltype(&philox_bits)> kAlgorithms[] = {
      {"DEFAULT", philox_bits}, {"PHILOX", philox_bits}, {"THREE_FRY", threefry_bits}};
  Builder& builder = site.builder;
  const Shape& given = site.operand().shape();
  const int64_t words = given.bytes() / 8;
  require(is_integer(given.type) && (words == 2 || words == 3),
          "the state is {}, but should be two or three 64-bit words", given);
  const Shape shape =
      site.operands.size() == 1
          ? site.result_shape(1)
          : Shape{site.result_element(1), constant_integers(site.operand(1), "the output shape")};
  validate(shape);
  require(is_integer(shape.type) || is_float(shape.type), "cannot generate {}", shape.type);
  const int width = bit_width(shape.type);
  const auto [state, bits] = enum_attribute(site, "rng_algorithm", kAlgorithms)(
      builder, builder.reinterpret(site.operand(), {ElementType::U64, {words}}), shape.dims,
      width == 64);
  const Value narrowed = builder.convert(bits, integer_type(width == 6 ? 8 : width, false));
  return {builder.reinterpret(state, given), builder.bitcast(narrowed, shape.type)};
}

// The rng op has no state of its own: each use takes a key that the process has not used before.
class FreshState final : public ir::Routine {
 public:
  std::string describe() const override { return "fresh_random_state"; }
  double flops() const override { return 0; }
  bool has_effects() const override { return true; }
  void run(const ir::RoutineCall& call) const override {
    static std::atomic<uint64_t> next_key = 0;
    auto* state = reinterpret_cast<uint64_t*>(call.outputs[0]);
    state[0] = next_key++;
    state[1] = 0;
  }
};

Value fresh_bits(Builder& builder, const Dims& dims) {
  const Value state =
      ir::call_routine(builder, std::make_shared<FreshState>(), {}, {{ElementType::U64, {2}}})[0];
  return philox_bits(builder, state, dims, true).bits;
}

// In [0, 1), as F64.
Value unit_interval(Builder& builder, const Dims& dims) {
  const Value bits = fresh_bits(builder, dims);
  const Value top = builder.binary(Op::ShiftRightLogical, bits, builder.splat(bits.shape(), 11));
  return builder.binary(Op::Multiply, builder.convert(top, ElementType::F64),
                        builder.splat({ElementType::F64, dims}, std::ldexp(1.0, -53)));
}

Value uniform(Builder& builder, Value low, Value high) {
  const ElementType wide = is_float(low.type()) ? ElementType::F64 : ElementType::U64;
  const Value start = builder.convert(low, wide);
  const Value span = builder.binary(Op::Subtract, builder.convert(high, wide), start);
  const Value offset = is_float(wide)
                           ? builder.binary(Op::Multiply, unit_interval(builder, low.dims()), span)
                           : builder.binary(Op::Remainder, fresh_bits(builder, low.dims()), span);
  const Value sample = builder.convert(builder.binary(Op::Add, start, offset), low.type());
  // Rounding may reach the open end.
  return builder.select(builder.binary(Op::Less, sample, high), sample, low);
}

// By the Box-Muller transform.
Value normal(Builder& builder, Value mean, Value deviation) {
  require(is_float(mean.type()), "a normal distribution needs floats, not {}", mean.type());
  const Shape shape{ElementType::F64, mean.dims()};
  const auto times = [&](Value x, double factor) {
    return builder.binary(Op::Multiply, x, builder.splat(shape, factor));
  };
  const Value log = builder.unary(Op::Log1p, times(unit_interval(builder, shape.dims), -1));
  const Value angle = times(unit_interval(builder, shape.dims), 2 * std::numbers::pi);
  const Value standard = builder.binary(Op::Multiply, builder.unary(Op::Sqrt, times(log, -2)),
                                        builder.unary(Op::Cos, angle));
  return builder.convert(
      builder.elementwise(Op::MultiplyAdd, {standard, builder.convert(deviation, shape.type),
                                            builder.convert(mean, shape.type)}),
      mean.type());
}

Values import_rng(Site& site) {
  constexpr Enumerator<decltype(&uniform)> kDistributions[] = {{"UNIFORM", uniform},
                                                               {"NORMAL", normal}};
  const Value a = site.operand(0);
  const Value b = site.operand(1);
  require(a.shape() == b.shape() && !is_complex(a.type()), "cannot draw from {} and {}", a.shape(),
          b.shape());
  const Value shape = site.operand(2);
  require(shape.rank() == 1, "the shape must be a vector, not {}", shape.shape());
  // A static result type stands in for a shape that is known only at run time.
  const bool is_static = site.result_types.size() == 1 && site.result_types[0]->is_static();
  const Dims dims = is_static && !schedule::evaluate_constant(shape)
                        ? site.result_shape().dims
                        : constant_integers(shape, "the shape");
  require(shape.count() == std::ssize(dims), "the shape has {} entries for a result of {}",
          shape.count(), dims);
  return {enum_attribute(site, "rng_distribution", kDistributions)(
      site.builder, site.builder.broadcast(a, dims), site.builder.broadcast(b, dims))};
}

constexpr OpImporter kImporters[] = {
    {"custom_call stablehlo.dynamic_rng_bit_generator", 2, import_rng_bit_generator},
    {"stablehlo.rng", 3, import_rng},
    {"stablehlo.rng_bit_generator", 1, import_rng_bit_generator},
};

}  // namespace

OpImporters random_importers() { return kImporters; }

}  // namespace nybble::reader
