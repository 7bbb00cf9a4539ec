#include "base/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"

namespace nybble {
namespace {

int magnitude_bits(const FloatFormat& format) {
  return format.exponent_bits + format.mantissa_bits;
}

uint64_t sign_bit(const FloatFormat& format) { return uint64_t{1} << magnitude_bits(format); }

uint64_t infinity_bits(const FloatFormat& format) {
  return low_mask(format.exponent_bits) << format.mantissa_bits;
}

uint64_t encode_nan(uint64_t sign, const FloatFormat& format) {
  switch (format.specials) {
    case Specials::Ieee:
      return sign | infinity_bits(format) | uint64_t{1} << (format.mantissa_bits - 1);
    case Specials::NanAllOnes:
      return sign | low_mask(magnitude_bits(format));
    case Specials::NanNegativeZero:
      return sign_bit(format);
    case Specials::None:
      return sign ^ sign_bit(format);
  }
  return 0;
}

uint64_t encode_overflow(uint64_t sign, const FloatFormat& format) {
  if (format.specials == Specials::Ieee) return sign | infinity_bits(format);
  if (format.specials == Specials::None) return sign | largest_finite_bits(format);
  return encode_nan(sign, format);
}

// E8M0 holds only powers of two, and a tie rounds up.
uint64_t encode_power_of_two(double value, const FloatFormat& format) {
  if (!(value > 0) || std::isinf(value)) return encode_nan(0, format);
  const int exponent = std::ilogb(value);
  const int code = exponent + format.bias + (std::scalbn(value, -exponent) >= 1.5 ? 1 : 0);
  return std::clamp<int64_t>(code, 0, encode_nan(0, format));
}

}  // namespace

uint64_t largest_finite_bits(const FloatFormat& format) {
  if (format.specials == Specials::Ieee) return infinity_bits(format) - 1;
  return low_mask(magnitude_bits(format)) - (format.specials == Specials::NanAllOnes ? 1 : 0);
}

uint64_t encode_float(double value, const FloatFormat& format) {
  if (magnitude_bits(format) == 63) return std::bit_cast<uint64_t>(value);
  if (!format.has_zero()) return encode_power_of_two(value, format);
  if (!format.has_sign && value < 0) return encode_nan(0, format);
  const uint64_t sign = format.has_sign && std::signbit(value) ? sign_bit(format) : 0;
  if (std::isnan(value)) return encode_nan(sign, format);
  if (std::isinf(value)) return encode_overflow(sign, format);

  const int least_exponent = 1 - format.bias;
  const int exponent = value == 0 ? least_exponent : std::max(std::ilogb(value), least_exponent);
  const double steps =
      std::nearbyint(std::scalbn(std::abs(value), format.mantissa_bits - exponent));
  // The leading one of a normal number carries into the exponent field.
  const uint64_t magnitude =
      (static_cast<uint64_t>(exponent - least_exponent) << format.mantissa_bits) +
      static_cast<uint64_t>(steps);
  if (magnitude > largest_finite_bits(format)) return encode_overflow(sign, format);
  if (magnitude == 0 && format.specials == Specials::NanNegativeZero) return 0;
  return sign | magnitude;
}

double decode_float(uint64_t bits, const FloatFormat& format) {
  if (magnitude_bits(format) == 63) return std::bit_cast<double>(bits);
  const uint64_t magnitude = bits & low_mask(magnitude_bits(format));
  const double sign = format.has_sign && (bits & sign_bit(format)) != 0 ? -1 : 1;
  if (format.specials == Specials::Ieee && magnitude == infinity_bits(format)) {
    return sign * std::numeric_limits<double>::infinity();
  }
  if (magnitude > largest_finite_bits(format) ||
      (format.specials == Specials::NanNegativeZero && bits == sign_bit(format))) {
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
  }
  const int field = static_cast<int>(magnitude >> format.mantissa_bits);
  const bool normal = field != 0 || !format.has_zero();
  const uint64_t significand =
      (magnitude & low_mask(format.mantissa_bits)) | uint64_t{normal} << format.mantissa_bits;
  return sign * std::scalbn(static_cast<double>(significand),
                            (normal ? field : 1) - format.bias - format.mantissa_bits);
}

uint64_t encode_number(double value, ElementType type) {
  if (is_float(type)) return encode_float(value, info(type).format);
  if (type == ElementType::Bool) return value != 0 ? 1 : 0;
  const uint64_t bits = value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
  return bits & low_mask(bit_width(type));
}

double decode_number(uint64_t bits, ElementType type) {
  if (is_float(type)) return decode_float(bits, info(type).format);
  return is_signed(type) ? static_cast<double>(decode_integer(bits, type))
                         : static_cast<double>(bits);
}

int64_t decode_integer(uint64_t bits, ElementType type) {
  return is_signed(type) ? sign_extend(bits, bit_width(type)) : static_cast<int64_t>(bits);
}

int64_t clamp_index(uint64_t bits, ElementType type, int64_t limit) {
  if (is_signed(type)) return std::clamp<int64_t>(decode_integer(bits, type), 0, limit);
  return static_cast<int64_t>(std::min<uint64_t>(bits, limit));
}

uint64_t lowest_bits(ElementType type) {
  if (is_signed(type)) return uint64_t{1} << (bit_width(type) - 1);
  const FloatFormat& format = info(type).format;
  return is_float(type) && format.has_sign ? sign_bit(format) | highest_bits(type) : 0;
}

uint64_t highest_bits(ElementType type) {
  if (type == ElementType::Bool) return 1;
  if (!is_float(type)) return low_mask(bit_width(type) - (is_signed(type) ? 1 : 0));
  const FloatFormat& format = info(type).format;
  return format.specials == Specials::Ieee ? infinity_bits(format) : largest_finite_bits(format);
}

}  // namespace nybble
