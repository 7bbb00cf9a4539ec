#pragma once

#include <array>
#include <cstdint>

#include "base/element_type.h"

namespace nybble::library {

// What the vector code needs to know of a narrow type, beyond its width.
struct Codes {
  // Byte multiplies want types of up to 4 bits unsigned: value / `step` + `offset`. For integers
  // that is the code with `sign_bits` flipped.
  std::array<uint8_t, 16> as_unsigned{};
  uint32_t sign_bits = 0;
  int offset = 0;
  float step = 1;
  int highest = 0;  // In steps.

  // For Coding::SmallFloat. A code at the top of 16 bits is shifted right, masked, tested for NaN,
  // and its f16 value is multiplied by `factor`.
  int shift = 0;
  uint16_t to_f16 = 0;  // Multiplying a signed byte by this does the same as that shift.
  uint16_t mask = 0;
  uint16_t nan_mask = 0;
  uint16_t nan_bits = 1;
  float factor = 1;

  FloatFormat float_format;

  // For weights that come with a table.
  std::array<float, 16> table{};
};

const Codes& codes_of(ElementType type);
// The table may be null.
Codes codes_of(ElementType type, const float* table);

}  // namespace nybble::library
