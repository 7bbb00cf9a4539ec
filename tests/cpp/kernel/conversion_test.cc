// Kernels against base/scalar.h. The Python tests hold kernels to ml_dtypes.
#include <algorithm>
#include <bit>
#include <numeric>

#include "kernel/run_elementwise.h"

namespace nybble::kernel {
namespace {

using T = ElementType;

std::vector<T> real_types() {
  std::vector<T> types;
  for (const ElementTypeInfo& row : element_types()) {
    if (!is_complex(row.type) && row.type != T::Token) types.push_back(row.type);
  }
  return types;
}

// Every code of a narrow type. Of a wide one, what lies on and beside the ties of `to`.
Bits samples(T from, T to) {
  const int width = bit_width(from);
  if (width <= 8) {
    Bits all(from == T::Bool ? 2 : 1 << width);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  Bits values;
  const auto add_around = [&](double number) {
    if (is_integer(from) && !(number < 0x1p64)) return;
    const uint64_t bits = encode_number(number, from);
    for (const uint64_t near : {bits - 1, bits, bits + 1}) {
      values.push_back(near & low_mask(width));
      values.push_back((is_float(from) ? near ^ uint64_t{1} << (width - 1) : -near) &
                       low_mask(width));
    }
  };
  const int precision = is_float(to) ? std::min(info(to).format.mantissa_bits, 52) + 1 : 1;
  for (int exponent = is_float(from) ? -152 : 0; exponent <= 129; ++exponent) {
    const double half_step = std::ldexp(1, -precision);
    for (const double significand : {1.0, 1 + half_step, 1 + 3 * half_step, 2 - 3 * half_step,
                                     2 - half_step, 1.25, 1.5, 1.75}) {
      add_around(std::ldexp(significand, exponent));
    }
  }
  for (const double number : {0.0, 1e300, double(INFINITY), double(NAN)}) add_around(number);
  return values;
}

// Bits that a double cannot hold leave a trace in its last one, so it still rounds as they would.
double sticky_double(uint64_t magnitude) {
  const int excess = std::max<int>(std::bit_width(magnitude) - 53, 0);
  return std::ldexp((magnitude >> excess) | ((magnitude & low_mask(excess)) != 0), excess);
}

uint64_t expected_conversion(uint64_t bits, T from, T to) {
  double number = decode_number(bits, from);
  if (to == T::Bool) return number != 0;
  if (is_float(to)) {
    if (is_integer(from) && to != T::F64) {
      const uint64_t value = decode_integer(bits, from);
      number = number < 0 ? -sticky_double(-value) : sticky_double(value);
    }
    return encode_number(number, to);
  }
  if (!is_float(from)) return decode_integer(bits, from) & low_mask(bit_width(to));
  if (std::isnan(number)) return 0;
  if (number <= decode_number(lowest_bits(to), to)) return lowest_bits(to);
  if (number >= decode_number(highest_bits(to), to)) return highest_bits(to);
  return encode_number(std::trunc(number), to);
}

TEST(Conversion, EveryPairOfTypesRoundsOnce) {
  for (const T from : real_types()) {
    for (const T to : real_types()) {
      SCOPED_TRACE(fmt::format("{} to {}", from, to));
      const Bits values = samples(from, to);
      const bool native = from == T::F32 || to == T::F32 || from == T::F64 || to == T::BF16;
      const Bits result = run_elementwise({.op = ir::Op::Convert,
                                           .type = from,
                                           .operands = {values},
                                           .result_type = to,
                                           .also_native = native});
      for (size_t i = 0; i < values.size(); ++i) {
        const uint64_t expected = expected_conversion(values[i], from, to);
        if (is_same_element(result[i], expected, to)) continue;
        ADD_FAILURE() << std::hex << values[i] << " gave " << result[i] << ", not " << expected;
        break;
      }
    }
  }
}

TEST(Conversion, BitcastsKeepEveryBit) {
  const auto width = [](T type) { return bit_width(type) == 6 ? 8 : bit_width(type); };
  for (const T from : real_types()) {
    for (const T to : real_types()) {
      if (from == T::Bool || to == T::Bool || width(from) != width(to)) continue;
      Bits values = samples(from, to);
      const Bits result = run_elementwise({.op = ir::Op::Bitcast,
                                           .type = from,
                                           .operands = {values},
                                           .result_type = to,
                                           .also_native = false});
      for (uint64_t& value : values) value &= low_mask(bit_width(to));
      EXPECT_TRUE(result == values) << to_string(from) << " to " << to_string(to);
    }
  }
}

}  // namespace
}  // namespace nybble::kernel
