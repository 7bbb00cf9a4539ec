// sin, cos and tan write |x| as n pi / 2 + r, with |r| about pi / 4 at most.
#include <array>

#include "kernel/math/coefficients.h"
#include "kernel/math/functions.h"
#include "kernel/math/support.h"

namespace nybble::kernel::math {
namespace {

using std::numbers::pi;

// pi / 2 as a sum of three numbers of each type.
constexpr std::array kHalfPiF32 = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
constexpr std::array kHalfPiF64 = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                   -0x1.f1976b7ed8fbcp-110};

struct Angle {
  Reg quadrant;  // n, in the low bits.
  Reg r;
  Reg r_low;  // Only if asked for.
};

Angle reduce(Reg x, bool extended) {
  const auto& parts = is_f64(x) ? kHalfPiF64 : kHalfPiF32;
  const Rounded n = round_product(abs(x), 2 / pi);
  const Reg exact = fma(n.value, -parts[0], abs(x));
  if (!extended) return {n.bits, fma(n.value, -parts[2], fma(n.value, -parts[1], exact)), {}};

  const Reg second = n.value * parts[1];
  const Reg r = exact - second;
  const Reg lost = fma(n.value, parts[2], fma(n.value, parts[1], -second));
  return {n.bits, r, ((exact - r) - second) - lost};
}

Reg is_odd(Reg integer) { return (integer << (bit_width(integer.type()) - 1)) < 0; }
Reg flip_sign(Reg x, Reg sign) { return as_float(as_integer(x) ^ sign); }

// sin(quadrant pi / 2 + r). The sine and cosine of one value share nearly all of this.
Reg sine_in(Reg quadrant, const Angle& angle) {
  const Reg r = angle.r;
  const Reg square = r * r;
  const Reg p = evaluate(kSin, square);
  const Reg q = evaluate(kCos, square);
  const Reg sine = angle.r_low ? r + fma(p, square * r, angle.r_low) : fma(p, square * r, r);
  const Reg cosine = angle.r_low ? 1 + fma(q, square, -(r * angle.r_low)) : fma(q, square, 1);
  const Reg sign = (quadrant << (bit_width(r.type()) - 2)) & sign_bit_like(r);
  return flip_sign(select(is_odd(quadrant), cosine, sine), sign);
}

Reg sine_of(Reg x, const Angle& angle) {
  return flip_sign(sine_in(angle.quadrant, angle), sign_of(x));
}

Reg cosine_of(Reg /*x*/, const Angle& angle) { return sine_in(angle.quadrant + 1, angle); }

Reg tangent_of(Reg x, const Angle& angle) {
  const auto [quadrant, r, r_low] = angle;
  const Reg square = r * r;
  const Reg t = r + fma(evaluate(kTan, square), square * r, fma(r_low, square, r_low));
  return flip_sign(select(is_odd(quadrant), -1 / t, t), sign_of(x));
}

Angle reduce_as_f64(Reg x, bool extended) {
  const Angle wide = reduce(convert(x, Type::F64), false);
  const Reg r = convert(wide.r, Type::F32);
  return {convert(wide.quadrant, Type::I32), r,
          extended ? convert(wide.r - convert(r, Type::F64), Type::F32) : Reg()};
}

// Three parts of pi in F32 are too few for large arguments, and three in F64 for huge ones.
Reg of_any_angle(Reg x, bool extended, Reg (*finish)(Reg, const Angle&), LaneFunction library) {
  const auto unless_huge = [&](Reg result) {
    return x.builder->patch(abs(x) > 0x1p40, result, [&] { return call_library(library, x, x); });
  };
  const Reg usual = finish(x, reduce(x, extended));
  if (is_f64(x)) return unless_huge(usual);
  return x.builder->patch(abs(x) > 0x1p20, usual,
                          [&] { return unless_huge(finish(x, reduce_as_f64(x, extended))); });
}

Reg atan_up_to_one(Reg t) {
  const Reg square = t * t;
  return fma(evaluate(kAtan, square), square * t, t);
}

Reg atan(Reg x) {
  const Reg size = abs(x);
  const Reg angle = select(size == 1, pi / 4, atan_up_to_one(min(1, size) / max(1, size)));
  return with_sign_of(select(size > 1, pi / 2 - angle, angle), x);
}

}  // namespace

// F64 carries the low part of r, since complex functions multiply these results further.
Reg sin(Reg x) {
  return of_any_angle(x, is_f64(x), sine_of, [](double a, double) { return std::sin(a); });
}

Reg cos(Reg x) {
  return of_any_angle(x, is_f64(x), cosine_of, [](double a, double) { return std::cos(a); });
}

Reg tan(Reg x) {
  return of_any_angle(x, true, tangent_of, [](double a, double) { return std::tan(a); });
}

Reg atan2(Reg y, Reg x) {
  if (constant_number(x) == 1) return atan(y);
  const Reg is_steep = abs(y) > abs(x);
  const Reg smaller = select(is_steep, abs(x), abs(y));
  const Reg larger = select(is_steep, abs(y), abs(x));
  // Equal sides may be two zeros or two infinities.
  const Reg on_diagonal = select(larger == 0, larger, pi / 4);
  Reg angle = select(smaller == larger, on_diagonal, atan_up_to_one(smaller / larger));

  const Reg is_left = as_integer(x) < 0;
  angle = select(is_steep ^ is_left, -angle, angle);
  const Reg quarter_turns = select(is_steep, 1, select(is_left, 2, constant_like(x, 0)));
  return with_sign_of(fma(quarter_turns, pi / 2, angle), y);
}

}  // namespace nybble::kernel::math
