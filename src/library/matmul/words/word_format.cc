#include "library/matmul/words/word_format.h"

#include <algorithm>

#include "library/matmul/operands/codes.h"
#include "library/matmul/operands/weights.h"

namespace nybble::library {
namespace {

const WordLayout* find_layout(ElementType type, int high_bits, Table table, bool has_one_zero) {
  WordLayout wanted{bit_width(type), high_bits};
  if (table == Table::Floats) return nullptr;
  if (table == Table::None && !is_integer(type) && type != ElementType::F4E2M1FN) return nullptr;
  wanted.has_lookup = table == Table::Bytes || is_float(type);
  wanted.fills_bytes = table == Table::Bytes || wanted.bits == 8;
  wanted.has_offset = wanted != WordLayout{4} || is_signed(type) || has_one_zero;
  const auto* found = std::ranges::find(kWordLayouts, wanted);
  return found == kWordLayouts.end() ? nullptr : found;
}

}  // namespace

const WordLayout* word_layout(const MatmulSpec& spec) {
  const auto& zero = spec.rhs_quantization.zero;
  const auto& high = spec.rhs_quantization.high_bits;
  const WordLayout* layout = find_layout(
      spec.rhs.type, high ? bit_width(high->layout.type) : 0, spec.rhs_quantization.table,
      zero && zero->layout.stride == 0 && zero->layout.depth_stride == 0);
  const int64_t group = common_depth_group(spec);
  const bool fits =
      layout != nullptr && (group == spec.depth || group % layout->least_group() == 0);
  return fits ? layout : nullptr;
}

std::optional<WordFormat> word_format(const Matrix& weights) {
  const Array& values = weights.values;
  const WordLayout* layout =
      find_layout(values.type, weights.high_bits ? weights.high_bits.bits : 0, weights.table,
                  has_one_zero(weights));
  if (layout == nullptr) return std::nullopt;
  WordFormat format{static_cast<size_t>(layout - kWordLayouts.data())};
  if (layout->high_bits > 0) {
    // Negated, so that no sum of 16 bits can reach 2^15.
    format.flip = ~0U;
    format.step = -1;
    format.offset = (1 << (layout->bits + layout->high_bits)) - 1;
  } else if (layout->fills_bytes) {
    format.offset = is_signed(values.type) || layout->has_lookup ? 128 : 0;
    format.flip = 0x01010101U * format.offset;
    for (size_t code = 0; layout->has_lookup && code < format.lookup.size(); ++code)
      format.lookup[code] = static_cast<int>(values.table[code]) + format.offset;
  } else {
    const Codes& codes = codes_of(values.type);
    format = {format.row, codes.sign_bits, codes.as_unsigned, codes.offset, codes.step};
  }
  return format;
}

}  // namespace nybble::library
