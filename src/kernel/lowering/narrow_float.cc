#include "kernel/lowering/narrow_float.h"

#include "base/arithmetic.h"
#include "base/scalar.h"
#include "kernel/lowering/float_bits.h"

namespace nybble::kernel {
namespace {

int magnitude_bits(const FloatFormat& format) {
  return format.exponent_bits + format.mantissa_bits;
}

// Whether the format is f16, or its leading bits.
bool starts_f16(const FloatFormat& format) {
  return format.exponent_bits == 5 && format.specials == Specials::Ieee;
}

// The difference between the exponent fields of one number in x's type and in the format.
int64_t rebias(Reg x, const FloatFormat& format) {
  return int64_t{exponent_bias(x) - format.bias} << mantissa_bits(x);
}

Reg add_rounding_bias(Reg bits, int dropped) {
  return bits + (shr_unsigned(bits, dropped) & 1) + low_mask(dropped - 1);
}

Reg decode_power_of_two(Reg code) {
  // The least code is a subnormal F32.
  return select(code == 0xff, kNan, as_float(max(code << 23, 1 << 22)));
}

// A tie rounds up, and whatever is not positive is NaN.
Reg encode_power_of_two(Reg x, const FloatFormat& format) {
  const int shift = mantissa_bits(x);
  const Reg rounded = as_integer(x) + ((int64_t{1} << (shift - 1)) - rebias(x, format));
  const Reg code = min(shr_unsigned(rounded, shift), 0xff);
  return select(x > 0, select(x < 1.5 * two_to(-format.bias), 0, code), 0xff);
}

// The code of |x| as if the format had no largest exponent.
Reg encode_magnitude(Reg x, const FloatFormat& format) {
  const int dropped = mantissa_bits(x) - format.mantissa_bits;
  const Reg rounded = add_rounding_bias(as_integer(abs(x)), dropped) - rebias(x, format);
  // Floats next to the shifter are as far apart as the format's subnormals.
  const double shifter = two_to(1 - format.bias + dropped);
  const Reg subnormal = as_integer(abs(x) + shifter) - bits_like(x, shifter);
  return select(abs(x) < two_to(1 - format.bias), subnormal, shr_unsigned(rounded, dropped));
}

// A negative number is NaN, like one that is too large.
Reg encode_unsigned(Reg x, const FloatFormat& format) {
  if (!format.has_zero()) return encode_power_of_two(x, format);
  const int64_t nan = encode_float(kNan, format);
  return select(x < 0, nan, min(encode_magnitude(x, format), nan));
}

Reg encode_signed(Reg x, const FloatFormat& format) {
  const int64_t sign_bit = int64_t{1} << magnitude_bits(format);
  const int64_t largest = largest_finite_bits(format);
  const Reg sign = shr_unsigned(sign_of(x), bit_width(x.type()) - 1 - magnitude_bits(format));
  const Reg magnitude = encode_magnitude(x, format);
  switch (format.specials) {
    case Specials::Ieee:
      return sign | select(is_nan(x), encode_float(kNan, format), min(magnitude, largest + 1));
    case Specials::NanAllOnes:
      return sign | min(magnitude, largest + 1);
    case Specials::NanNegativeZero:
      return select(magnitude > largest, sign_bit, select(magnitude == 0, 0, sign | magnitude));
    case Specials::None:
      return sign ^ select(is_nan(x), sign_bit, min(magnitude, largest));
  }
  return {};
}

}  // namespace

Reg decode_narrow(Reg code, const FloatFormat& format) {
  Builder& builder = *code.builder;
  if (const std::optional<uint64_t> bits = code.constant_bits()) {
    return builder.constant(Type::F32, decode_float(*bits, format));
  }
  if (!format.has_zero()) return decode_power_of_two(code);
  const int width = magnitude_bits(format);
  if (starts_f16(format)) return builder.emit(Prim::HalfToFloat, Type::F32, code << (15 - width));

  // Read as if normal, a subnormal code has a leading one too many. Taking it off by arithmetic
  // on normal numbers avoids the CPU's slow path for subnormals.
  const Reg magnitude = code & low_mask(width);
  const Reg normal =
      as_float((magnitude << (23 - format.mantissa_bits)) + ((127 - format.bias) << 23));
  Reg value = min(normal, fma(normal, 2, -two_to(1 - format.bias)));

  const int64_t largest = largest_finite_bits(format);
  if (format.specials == Specials::NanNegativeZero) {
    value = select(code == largest + 1, kNan, value);
  } else if (format.specials != Specials::None) {
    value = select(magnitude > largest, kNan, value);
    if (format.specials == Specials::Ieee) {
      value = select(magnitude == largest + 1, kInfinity, value);
    }
  }
  return format.has_sign ? with_sign_of(value, as_float(code << (31 - width))) : value;
}

Reg encode_narrow(Reg x, const FloatFormat& format) {
  if (starts_f16(format) && format.mantissa_bits == 10 && !is_f64(x)) {
    return x.builder->emit(Prim::FloatToHalf, Type::I32, x);
  }
  const Reg code = format.has_sign ? encode_signed(x, format) : encode_unsigned(x, format);
  return is_f64(x) ? convert(code, Type::I32) : code;
}

Reg narrow_multiply_add(Reg a, Reg b, Reg c, const FloatFormat& format) {
  // The product must be exact, and one with eight exponent bits may leave the range of F32.
  const auto wide = [&](Reg x) { return format.exponent_bits < 8 ? x : convert(x, Type::F64); };
  const Reg left = wide(a);
  const Reg product = left * wide(b);
  const Reg addend = wide(c);
  const Reg sum = product + addend;
  const Reg taken = sum - product;
  const Reg kept = product - (sum - taken);
  const Reg error = kept + (addend - taken);
  // An inexact sum is cut towards zero and made odd, so that it cannot pass for a tie.
  const Reg overshoots = shr_unsigned(sign_of(sum) ^ sign_of(error), bit_width(sum.type()) - 1);
  const Reg odd = as_float((as_integer(sum) - overshoots) | 1);
  return select(abs(error) > 0, odd, sum);
}

Reg round_bits(Reg bits, int dropped) {
  return add_rounding_bias(bits, dropped) & ~low_mask(dropped);
}

}  // namespace nybble::kernel
