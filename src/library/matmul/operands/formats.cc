#include "library/matmul/operands/formats.h"

namespace nybble::library {
namespace {

constexpr size_t kTypes = static_cast<size_t>(ElementType::Token) + 1;
constexpr size_t kMostTableBits = 4;

// Decoding asks for every block.
struct Index {
  std::array<const WeightFormat*, kTypes> by_type{};
  std::array<const WeightFormat*, kMostTableBits + 1> tables_by_width{};
};

constexpr Index kIndex = [] {
  Index index;
  for (const WeightFormat& format : kWeightFormats) {
    (format.coding == Coding::Table ? index.tables_by_width.at(format.bits)
                                    : index.by_type.at(static_cast<size_t>(format.type))) = &format;
  }
  return index;
}();

}  // namespace

const WeightFormat* find_format(ElementType type, bool has_table) {
  if (!has_table) return kIndex.by_type[static_cast<size_t>(type)];
  return bit_width(type) <= kMostTableBits ? kIndex.tables_by_width[bit_width(type)] : nullptr;
}

std::string describe(const WeightFormat& format, ElementType type) {
  const bool is_low_bit = format.bits <= 8 && type != ElementType::Bool;
  return fmt::format("{}{}{}", is_low_bit ? "packed " : "", type,
                     format.coding == Coding::Table ? " through a table" : "");
}

}  // namespace nybble::library
