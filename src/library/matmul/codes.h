#pragma once

#include <array>
#include <cstdint>

#include "base/element_type.h"

namespace nybble::library {

// What the vector code needs to know of a narrow type, beyond its width.
struct Codes {
  // For types of up to 4 bits: the value of each code, repeated to fill sixteen.
  std::array<float, 16> values{};
  std::array<int8_t, 16> doubled{};

  // Byte multiplies want those types unsigned: value / `step` + `offset`. For integers that is
  // the code with `sign_bits` flipped.
  std::array<uint8_t, 16> as_unsigned{};
  uint32_t sign_bits = 0;
  int offset = 0;
  float step = 1;
  float lowest = 0;

  // Most floats of up to 8 bits are f16 with fewer digits and another bias. A code at the top of
  // 16 bits is shifted right, masked, tested for NaN, and its f16 value is multiplied by `factor`.
  bool fits_f16 = false;
  int shift = 0;
  uint16_t mask = 0;
  uint16_t nan_mask = 0;
  uint16_t nan_bits = 1;
  float factor = 1;
};

const Codes& codes_of(ElementType type);

}  // namespace nybble::library
