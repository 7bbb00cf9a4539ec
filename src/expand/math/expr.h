// Operators on values of the IR, so that an expansion reads like its formula. A plain number takes
// the shape of the Expr beside it.
#pragma once

#include <limits>

#include "ir/builder.h"
#include "kernel/math/polynomial.h"

namespace nybble::expand::math {

using kernel::math::Polynomial;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Expr {
  ir::Builder* builder = nullptr;
  ir::Value value;

  ElementType type() const { return value.type(); }
  // A constant of this shape.
  Expr number(double x) const;
  Expr number_with_bits(uint64_t bits) const;
  double by_precision(double f32, double f64) const {
    return type() == ElementType::F64 ? f64 : f32;
  }
};

// An Expr or a number.
struct Operand {
  Operand(Expr x) : expr(x) {}
  Operand(double x) : number(x) {}

  Expr expr;
  double number = 0;
};

// At least one operand is an Expr.
Expr apply(ir::Op op, std::initializer_list<Operand> operands);
// Both branches may be numbers only in the form that takes a model for their shape.
Expr select(Expr condition, Operand a, Operand b);
Expr select_number(Expr condition, double a, double b, Expr model);
Expr convert(Expr x, ElementType type);
Expr bitcast(Expr x, ElementType type);

inline Expr operator+(Operand a, Operand b) { return apply(ir::Op::Add, {a, b}); }
inline Expr operator-(Operand a, Operand b) { return apply(ir::Op::Subtract, {a, b}); }
inline Expr operator*(Operand a, Operand b) { return apply(ir::Op::Multiply, {a, b}); }
inline Expr operator/(Operand a, Operand b) { return apply(ir::Op::Divide, {a, b}); }
inline Expr operator&(Operand a, Operand b) { return apply(ir::Op::And, {a, b}); }
inline Expr operator|(Operand a, Operand b) { return apply(ir::Op::Or, {a, b}); }
inline Expr operator<<(Operand a, Operand b) { return apply(ir::Op::ShiftLeft, {a, b}); }
inline Expr operator>>(Operand a, Operand b) { return apply(ir::Op::ShiftRightLogical, {a, b}); }
inline Expr shr_unsigned(Operand a, Operand b) { return a >> b; }
inline Expr operator==(Operand a, Operand b) { return apply(ir::Op::Equal, {a, b}); }
inline Expr operator!=(Operand a, Operand b) { return apply(ir::Op::NotEqual, {a, b}); }
inline Expr operator<(Operand a, Operand b) { return apply(ir::Op::Less, {a, b}); }
inline Expr operator<=(Operand a, Operand b) { return apply(ir::Op::LessEqual, {a, b}); }
inline Expr operator>(Operand a, Operand b) { return b < a; }
inline Expr operator>=(Operand a, Operand b) { return b <= a; }
inline Expr operator-(Expr x) { return apply(ir::Op::Negate, {x}); }
inline Expr operator~(Expr x) { return apply(ir::Op::Not, {x}); }

inline Expr abs(Expr x) { return apply(ir::Op::Abs, {x}); }
inline Expr floor(Expr x) { return apply(ir::Op::Floor, {x}); }
inline Expr round_even(Expr x) { return apply(ir::Op::RoundEven, {x}); }
inline Expr sqrt(Expr x) { return apply(ir::Op::Sqrt, {x}); }
inline Expr cbrt(Expr x) { return apply(ir::Op::Cbrt, {x}); }
inline Expr exp(Expr x) { return apply(ir::Op::Exp, {x}); }
inline Expr expm1(Expr x) { return apply(ir::Op::Expm1, {x}); }
inline Expr log(Expr x) { return apply(ir::Op::Log, {x}); }
inline Expr log1p(Expr x) { return apply(ir::Op::Log1p, {x}); }
inline Expr sin(Expr x) { return apply(ir::Op::Sin, {x}); }
inline Expr cos(Expr x) { return apply(ir::Op::Cos, {x}); }
inline Expr tan(Expr x) { return apply(ir::Op::Tan, {x}); }
inline Expr erf(Expr x) { return apply(ir::Op::Erf, {x}); }
inline Expr erfc(Expr x) { return apply(ir::Op::Erfc, {x}); }
inline Expr erf_inv(Expr x) { return apply(ir::Op::ErfInv, {x}); }
inline Expr is_finite(Expr x) { return apply(ir::Op::IsFinite, {x}); }
inline Expr is_nan(Expr x) { return apply(ir::Op::NotEqual, {x, x}); }
inline Expr is_infinite(Expr x) { return abs(x) == kInfinity; }
inline Expr is_whole(Expr x) { return floor(x) == x; }
inline Expr pow(Operand a, Operand b) { return apply(ir::Op::Power, {a, b}); }
inline Expr atan2(Operand a, Operand b) { return apply(ir::Op::Atan2, {a, b}); }
inline Expr max(Operand a, Operand b) { return apply(ir::Op::Maximum, {a, b}); }
inline Expr min(Operand a, Operand b) { return apply(ir::Op::Minimum, {a, b}); }
inline Expr fma(Operand a, Operand b, Operand c) { return apply(ir::Op::MultiplyAdd, {a, b, c}); }

// These two are for F32 and F64.
Expr copysign(Expr magnitude, Expr sign);
Expr evaluate(const Polynomial& polynomial, Expr x);

}  // namespace nybble::expand::math
