// Weights that are small integers, or stand for them, are read as words: 32 bits of a column, which
// a transposition puts side by side with those of the next columns. Shifts and masks then give
// quads, vectors with four weights of a column as the bytes of each lane. That is a few
// instructions for each 32 weights, where floats need as many for each vector.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "library/matmul/operands/matrix.h"

namespace nybble::library {

// The weights of a column that are unpacked together.
constexpr int kBlock = 32;
constexpr int kQuads = kBlock / 4;

// What each unpacker is compiled for.
struct WordLayout {
  int bits;
  int high_bits = 0;
  bool has_offset = true;  // If not, the codes are the numbers, and sums take nothing off them.
  bool has_lookup = false;
  bool fills_bytes = false;  // Whether the numbers need all 8 bits.

  // The bytes of a quad are so many weights apart. Activations follow that order.
  constexpr int spacing() const {
    return high_bits == 0 ? 8 / bits : bits == 2 ? 4 : 8 / high_bits;
  }
  constexpr int least_group() const { return std::max(4 * spacing(), kBlock / 2); }
  // Whether sums of 16 bits hold a whole block.
  constexpr bool sums_blocks() const { return high_bits < 2; }
  bool operator==(const WordLayout&) const = default;
};

inline constexpr auto kWordLayouts = std::to_array<WordLayout>({
    {1},
    {2},
    {4},
    {2, 1},
    {4, 1},
    {4, 2},
    {.bits = 4, .has_offset = false},
    {.bits = 4, .has_lookup = true},
    {.bits = 4, .has_lookup = true, .fills_bytes = true},
    {.bits = 8, .fills_bytes = true},
});

// The place in its block of one byte of a quad. The spacing is a power of two.
constexpr int place_of(int spacing, int quad, int byte) {
  return (quad & -spacing) * 4 + byte * spacing + (quad & (spacing - 1));
}

// How codes become the unsigned bytes of quads: a weight's value is (byte - offset) * step.
struct WordFormat {
  size_t row;  // In kWordLayouts.
  uint32_t flip = 0;
  std::array<uint8_t, 16> lookup{};
  int offset = 0;
  float step = 1;

  const WordLayout& layout() const { return kWordLayouts[row]; }
};

// Whether the right operand's columns consist of words.
inline bool has_words(const MatmulSpec& spec) {
  return spec.rhs.depth_stride == 1 || spec.rhs.depth_run > 1;
}

// Of the right operand. Null if its values are not such integers, or its groups split quads.
const WordLayout* word_layout(const MatmulSpec& spec);
// The same for a matrix, whatever its groups.
std::optional<WordFormat> word_format(const Matrix& weights);

}  // namespace nybble::library
