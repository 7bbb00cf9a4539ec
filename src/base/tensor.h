#pragma once

#include <cstdint>

#include "base/memory.h"
#include "base/packing.h"
#include "base/scalar.h"
#include "base/shape.h"

namespace nybble {

// An array with its data. The accessors are for constants and tests, not for inner loops.
// They see a complex array as its real and imaginary parts in turn.
struct Tensor {
  Shape shape;
  Memory memory;

  static Tensor zeros(const Shape& shape);

  uint64_t bits(int64_t index) const { return read_element(memory.data(), index, part_width()); }
  double number(int64_t index) const { return decode_number(bits(index), real_type(shape.type)); }
  int64_t integer(int64_t index) const { return decode_integer(bits(index), shape.type); }

  void set_bits(int64_t index, uint64_t bits) const {
    write_element(memory.data(), index, part_width(), bits);
  }
  void set_number(int64_t index, double value) const {
    set_bits(index, encode_number(value, real_type(shape.type)));
  }

  int part_width() const { return bit_width(real_type(shape.type)); }
};

}  // namespace nybble
