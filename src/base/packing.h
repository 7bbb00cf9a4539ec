// Elements narrower than a byte are packed: element i starts at bit i * bits, counted from the
// lowest bit of the first byte, with no padding between rows. The bits after the last element
// are unspecified.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble {

// The raw bits of one element of 1 to 64 bits, zero-extended.
uint64_t read_element(const std::byte* data, int64_t index, int bits);
void write_element(std::byte* data, int64_t index, int bits, uint64_t value);

// Between packed elements and one element in the low bits of each byte. pack() ignores the high
// bits of its input and zeroes the spare bits of its last byte; unpack() leaves high bits zero.
void pack(const std::byte* bytes, int64_t count, int bits, std::byte* packed);
void unpack(const std::byte* packed, int64_t count, int bits, std::byte* bytes);

}  // namespace nybble
