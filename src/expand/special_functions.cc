#include "expand/special_functions.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "expand/math/complex.h"
#include "expand/math/gamma.h"
#include "expand/math/real.h"

namespace nybble::expand {
namespace {

using math::Complex;
using math::Expr;
using T = ElementType;

// Steps the bits, which count up with the magnitude.
Expr next_after(Expr from, Expr to) {
  const FloatFormat& format = info(from.type()).format;
  const int width = bit_width(from.type());
  const Expr bits = bitcast(from, integer_type(width == 6 ? 8 : width, false));
  const Expr rises = to > from;
  const Expr least = select(rises, 1, bits.number_with_bits((uint64_t{1} << (width - 1)) + 1));
  const Expr stepped = select(rises == (from > 0), bits + 1, bits - 1);
  Expr result = bitcast(select(from == 0, least, stepped), from.type());
  if (format.specials == Specials::NanNegativeZero) result = select(is_nan(result), 0, result);
  return select(is_nan(from), from, select(is_nan(to) | (from == to), to, result));
}

// The upper half of the full product.
Expr multiply_high(Expr a, Expr b) {
  const ElementType type = a.type();
  const int width = bit_width(type);
  if (width < 64) {
    const ElementType wide = integer_type(width <= 16 ? 32 : 64, is_signed(type));
    return convert((convert(a, wide) * convert(b, wide)) >> width, type);
  }
  const auto low = [](Expr x) { return x & low_mask(32); };
  const Expr first = (a >> 32) * low(b) + ((low(a) * low(b)) >> 32);
  const Expr second = low(a) * (b >> 32) + low(first);
  const Expr high = (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
  return is_signed(type) ? high - select(a < 0, b, 0) - select(b < 0, a, 0) : high;
}

Expr equals_infinity(Expr x, double infinity) {
  return convert(x, x.type() == T::F64 ? T::F64 : T::F32) == infinity;
}

// The least precision that a function works in. Its result is then rounded to the operands' type.
enum Precision : uint8_t { Own, Single, Double };

struct SpecialFunction {
  std::string_view name;
  uint8_t accepts;
  Precision precision;
  Expr (*unary)(Expr) = nullptr;
  Complex (*complex)(Complex) = nullptr;
  Expr (*binary)(Expr, Expr) = nullptr;
};

using ir::kComplexes;
using ir::kFloats;
using ir::kIntegers;
constexpr uint8_t kInexact = kFloats | kComplexes;

constexpr auto kFunctions = std::to_array<SpecialFunction>({
    {"_asin_acos_kernel", kComplexes, Single, nullptr, math::asin_kernel},
    {"acos", kInexact, Single, math::acos, math::acos},
    {"acosh", kInexact, Single, math::acosh, math::acosh},
    {"asin", kInexact, Single, math::asin, math::asin},
    {"asinh", kInexact, Single, math::asinh, math::asinh},
    {"atan", kInexact, Single, math::atan, math::atan},
    {"atanh", kInexact, Single, math::atanh, math::atanh},
    {"bessel_i1e", kFloats, Single, math::bessel_i1e},
    {"conj", kInexact, Own, [](Expr x) { return x; }, math::conj},
    {"cosh", kInexact, Single, math::cosh, math::cosh},
    {"digamma", kFloats, Double, math::digamma},
    {"erf", kFloats, Own, math::erf},
    {"erf_inv", kFloats, Own, math::erf_inv},
    {"erfc", kFloats, Own, math::erfc},
    {"is_inf", kFloats, Own, [](Expr x) { return equals_infinity(abs(x), math::kInfinity); }},
    {"is_neg_inf", kFloats, Own, [](Expr x) { return equals_infinity(x, -math::kInfinity); }},
    {"is_pos_inf", kFloats, Own, [](Expr x) { return equals_infinity(x, math::kInfinity); }},
    {"lgamma", kFloats, Double, math::lgamma},
    {"mulhi", kIntegers, Own, nullptr, nullptr, multiply_high},
    {"next_after", kFloats, Own, nullptr, nullptr, next_after},
    {"polygamma", kFloats, Double, nullptr, nullptr, math::polygamma},
    {"sinh", kInexact, Single, math::sinh, math::sinh},
    {"square", kInexact | kIntegers, Own, [](Expr x) { return x * x; }, math::square},
    {"tan", kInexact, Single, math::tan, math::tan},
    {"zeta", kFloats, Double, nullptr, nullptr, math::zeta},
});

const SpecialFunction* find_function(std::string_view name) {
  const auto row = std::ranges::find(kFunctions, name, &SpecialFunction::name);
  return row == kFunctions.end() ? nullptr : &*row;
}

// Complex formulas chain many roundings, so all but the simplest work in F64.
Expr build_complex(const SpecialFunction& function, Expr z) {
  const ElementType part = real_type(z.type());
  const Complex parts{math::apply(ir::Op::Real, {z}), math::apply(ir::Op::Imag, {z})};
  const Complex wide = convert(parts, function.precision == Own ? part : T::F64);
  const Complex result = convert(function.complex(wide), part);
  return math::apply(ir::Op::Complex, {result.re, result.im});
}

Expr build_real(const SpecialFunction& function, Expr a, Expr b) {
  ElementType working = a.type();
  if (function.precision == Single && is_narrow_float(working)) working = T::F32;
  if (function.precision == Double) working = T::F64;
  const Expr result = function.binary != nullptr
                          ? function.binary(convert(a, working), convert(b, working))
                          : function.unary(convert(a, working));
  return result.type() == working ? convert(result, a.type()) : result;
}

}  // namespace

bool is_special_function(std::string_view name) { return find_function(name) != nullptr; }

ir::Value build_special_function(ir::Builder& builder, std::string_view name,
                                 const ir::Values& operands) {
  const SpecialFunction* function = find_function(name);
  require(function != nullptr, "there is no function chlo.{}", name);
  const size_t arity = function->binary != nullptr ? 2 : 1;
  require(operands.size() == arity, "expected {} operands, got {}", arity, operands.size());
  const Expr first{&builder, operands.front()};
  const Expr last{&builder, operands.back()};
  require(first.value.shape() == last.value.shape(), "operands {} and {} do not match",
          first.value.shape(), last.value.shape());
  require((function->accepts >> static_cast<int>(info(first.type()).kind) & 1) != 0,
          "does not apply to {}", first.type());
  if (is_complex(first.type())) return build_complex(*function, first).value;
  return build_real(*function, first, last).value;
}

}  // namespace nybble::expand
