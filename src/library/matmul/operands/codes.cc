#include "library/matmul/operands/codes.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"
#include "base/scalar.h"

namespace nybble::library {
namespace {

void describe_as_f16(const FloatFormat& format, Codes& codes) {
  // Only f16's own top exponent can hold infinities, and it can hold nothing else.
  codes.fits_f16 =
      format.specials == Specials::Ieee ? format.exponent_bits == 5 : format.exponent_bits < 5;
  if (!codes.fits_f16) return;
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
  if (type.kind == TypeKind::Float && type.bits <= 8) describe_as_f16(type.format, codes);
  return codes;
}

}  // namespace

Codes with_table(Codes codes, const float* table) {
  if (table != nullptr) std::copy_n(table, codes.table.size(), codes.table.begin());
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
