#include "library/matmul/operands/codes.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/scalar.h"
#include "library/matmul/operands/formats.h"

namespace nybble::library {
namespace {

void describe_as_f16(const FloatFormat& format, Codes& codes) {
  const uint16_t magnitude = low_mask(format.exponent_bits + format.mantissa_bits)
                             << (10 - format.mantissa_bits);
  codes.shift = 5 - format.exponent_bits;
  codes.to_f16 = 256 >> codes.shift;
  codes.mask = 0x8000 | magnitude;
  codes.factor = static_cast<float>(1 << (15 - format.bias));
  if (format.specials == Specials::NanAllOnes) codes.nan_mask = codes.nan_bits = magnitude;
  if (format.specials == Specials::NanNegativeZero) {
    codes.nan_mask = 0xffff;
    codes.nan_bits = 0x8000;
  }
}

Codes describe(const ElementTypeInfo& type) {
  Codes codes;
  if (type.bits <= 4) {
    codes.step = type.kind == TypeKind::Float ? 0.5 : 1;
    codes.offset = -decode_number(lowest_bits(type.type), type.type) / codes.step;
    codes.highest = decode_number(highest_bits(type.type), type.type) / codes.step;
    for (int bit = type.bits - 1; type.kind == TypeKind::Signed && bit < 32; bit += type.bits) {
      codes.sign_bits |= 1U << bit;
    }
  }
  for (size_t code = 0; type.bits <= 4 && code < codes.as_unsigned.size(); ++code) {
    const double value = decode_number(code & low_mask(type.bits), type.type);
    codes.as_unsigned[code] = value / codes.step + codes.offset;
  }
  codes.float_format = type.format;
  const WeightFormat* format = find_format(type.type);
  if (format != nullptr && format->coding == Coding::SmallFloat)
    describe_as_f16(type.format, codes);
  return codes;
}

}  // namespace

Codes codes_of(ElementType type, const float* table) {
  Codes codes = codes_of(type);
  if (table != nullptr) std::copy_n(table, 1 << bit_width(type), codes.table.begin());
  return codes;
}

const Codes& codes_of(ElementType type) {
  // Never freed: the host's threads may still multiply while it exits.
  static const auto* const all = [] {
    auto* table = new std::vector<Codes>;
    for (const ElementTypeInfo& row : element_types()) table->push_back(describe(row));
    return table;
  }();
  return (*all)[static_cast<size_t>(type)];
}

}  // namespace nybble::library
