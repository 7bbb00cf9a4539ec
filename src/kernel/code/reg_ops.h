// Operators on kernel values, so that a lowering reads like the formula. A plain number takes the
// type of the Reg beside it.
#pragma once

#include <concepts>
#include <type_traits>

#include "kernel/code/builder.h"

namespace nybble::kernel {

inline Reg constant_like(Reg /*model*/, Reg value) { return value; }

template <class T>
  requires std::is_arithmetic_v<T>
Reg constant_like(Reg model, T value) {
  if (std::is_integral_v<T> && !is_float(model.type())) {
    return model.builder->constant_bits(model.type(), static_cast<int64_t>(value));
  }
  return model.builder->constant(model.type(), static_cast<double>(value));
}

template <class... Ts>
concept Operands =
    (std::same_as<Ts, Reg> || ...) && ((std::same_as<Ts, Reg> || std::is_arithmetic_v<Ts>) && ...);

template <class First, class... Rest>
Reg first_reg(First first, Rest... rest) {
  if constexpr (std::same_as<First, Reg>) {
    return first;
  } else {
    return first_reg(rest...);
  }
}

template <class... Ts>
Reg arithmetic(Prim prim, Ts... operands) {
  const Reg model = first_reg(operands...);
  // Braces fix the order in which constants are made, and with it the text of the kernel.
  const Reg regs[3]{constant_like(model, operands)...};
  return model.builder->emit(prim, model.type(), regs[0], regs[1], regs[2]);
}

template <class A, class B>
Reg comparison(Prim prim, A a, B b) {
  const Reg model = first_reg(a, b);
  return model.builder->emit(prim, Type::Mask, constant_like(model, a), constant_like(model, b));
}

// clang-format off
template <class A, class B> requires Operands<A, B> Reg operator+(A a, B b) { return arithmetic(Prim::Add, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator-(A a, B b) { return arithmetic(Prim::Sub, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator*(A a, B b) { return arithmetic(Prim::Mul, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator/(A a, B b) { return arithmetic(Prim::Div, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator&(A a, B b) { return arithmetic(Prim::And, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator|(A a, B b) { return arithmetic(Prim::Or, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator^(A a, B b) { return arithmetic(Prim::Xor, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator<<(A a, B b) { return arithmetic(Prim::Shl, a, b); }
template <class A, class B> requires Operands<A, B> Reg shr_signed(A a, B b) { return arithmetic(Prim::ShrSigned, a, b); }
template <class A, class B> requires Operands<A, B> Reg shr_unsigned(A a, B b) { return arithmetic(Prim::ShrUnsigned, a, b); }
template <class A, class B> requires Operands<A, B> Reg min(A a, B b) { return arithmetic(Prim::Min, a, b); }
template <class A, class B> requires Operands<A, B> Reg max(A a, B b) { return arithmetic(Prim::Max, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator==(A a, B b) { return comparison(Prim::Equal, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator!=(A a, B b) { return comparison(Prim::NotEqual, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator<(A a, B b) { return comparison(Prim::Less, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator<=(A a, B b) { return comparison(Prim::LessEqual, a, b); }
template <class A, class B> requires Operands<A, B> Reg operator>(A a, B b) { return comparison(Prim::Less, b, a); }
template <class A, class B> requires Operands<A, B> Reg operator>=(A a, B b) { return comparison(Prim::LessEqual, b, a); }
template <class A, class B> requires Operands<A, B> Reg less_unsigned(A a, B b) { return comparison(Prim::LessUnsigned, a, b); }
// clang-format on

template <class A, class B, class C>
  requires Operands<A, B, C>
Reg fma(A a, B b, C c) {
  return arithmetic(Prim::Fma, a, b, c);
}

template <class A, class B>
  requires Operands<A, B>
Reg select(Reg mask, A a, B b) {
  const Reg model = first_reg(a, b);
  return mask.builder->emit(Prim::Select, model.type(), mask, constant_like(model, a),
                            constant_like(model, b));
}

inline Reg convert(Reg x, Type type) { return x.builder->emit(Prim::Convert, type, x); }
inline Reg convert_unsigned(Reg x, Type type) {
  return x.builder->emit(Prim::ConvertUnsigned, type, x);
}
inline Reg bitcast(Reg x, Type type) { return x.builder->emit(Prim::Bitcast, type, x); }
inline Reg as_integer(Reg x) {
  return bitcast(x, bit_width(x.type()) == 64 ? Type::I64 : Type::I32);
}
inline Reg as_float(Reg x) { return bitcast(x, bit_width(x.type()) == 64 ? Type::F64 : Type::F32); }
inline Reg any(Reg mask) { return mask.builder->emit(Prim::Any, Type::Mask, mask); }

// Flips every bit of an integer or a mask.
inline Reg operator~(Reg x) { return x ^ -1; }

inline Reg sign_bit_like(Reg x) {
  return constant_like(as_integer(x), uint64_t{1} << (bit_width(x.type()) - 1));
}
inline Reg operator-(Reg x) {
  return is_float(x.type()) ? as_float(as_integer(x) ^ sign_bit_like(x)) : 0 - x;
}
inline Reg abs(Reg x) {
  return is_float(x.type()) ? as_float(as_integer(x) & ~sign_bit_like(x)) : max(x, -x);
}

}  // namespace nybble::kernel
