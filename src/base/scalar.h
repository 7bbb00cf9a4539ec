// Conversions between single numbers and the raw bits of an element, for constants and printing.
#pragma once

#include <cstdint>

#include "base/element_type.h"

namespace nybble {

// Rounds to nearest, ties to even, with the overflow and NaN rules of ml_dtypes.
uint64_t encode_float(double value, const FloatFormat& format);
double decode_float(uint64_t bits, const FloatFormat& format);

// For bool, integer and float types. A number for an integer type must be in its range.
uint64_t encode_number(double value, ElementType type);
double decode_number(uint64_t bits, ElementType type);
// For bool and integer types.
int64_t decode_integer(uint64_t bits, ElementType type);
// An integer, brought into [0, limit].
int64_t clamp_index(uint64_t bits, ElementType type, int64_t limit);

// The bits of the least and the greatest value: infinities, where the type has them.
uint64_t lowest_bits(ElementType type);
uint64_t highest_bits(ElementType type);
uint64_t largest_finite_bits(const FloatFormat& format);

}  // namespace nybble
