// The formats in which weights narrower than f32 are stored, one row each. The rows decide what the
// compiler leaves packed, which decoders and kernels are built, what NYBBLE_EXPLAIN calls an
// operand, and what the tests multiply. terms.h has the numbers that go with groups of weights.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "base/element_type.h"

namespace nybble::library {

// How a code becomes a number. chunk_formats.h has a decoder for each.
enum class Coding : uint8_t {
  Signed,
  Unsigned,
  SmallFloat,  // An f16 with fewer digits and another bias.
  OtherFloat,  // Of 8 bits, with a range or infinities that f16 cannot stand in for.
  PowerOfTwo,
  BrainFloat,
  HalfFloat,
  Table,  // It picks one of the floats that come with the weights.
};

// The kernels for a few rows. Without them a format takes the dense methods.
enum StreamPaths : uint8_t {
  kNoStreams = 0,
  kLimbs = 1,  // Its values are small integers, or halves of them.
  kPlanes = 2,
  kCrossedLines = 4,
};

// Codes are packed as every array is: the first in the lowest bits.
struct WeightFormat {
  ElementType type;  // With a table, any type of its width will do.
  int bits;
  Coding coding;
  uint8_t paths;

  constexpr bool takes(StreamPaths path) const { return (paths & path) != 0; }
};

// clang-format off
inline constexpr auto kWeightFormats = std::to_array<WeightFormat>({
    {ElementType::I1,            1,  Coding::Signed,     kLimbs},
    {ElementType::U1,            1,  Coding::Unsigned,   kLimbs},
    {ElementType::I2,            2,  Coding::Signed,     kLimbs | kCrossedLines},
    {ElementType::U2,            2,  Coding::Unsigned,   kLimbs | kCrossedLines},
    {ElementType::U2,            2,  Coding::Table,      kPlanes},
    {ElementType::I4,            4,  Coding::Signed,     kLimbs | kCrossedLines},
    {ElementType::U4,            4,  Coding::Unsigned,   kLimbs | kCrossedLines},
    {ElementType::U4,            4,  Coding::Table,      kPlanes},
    {ElementType::F4E2M1FN,      4,  Coding::SmallFloat, kLimbs | kCrossedLines},
    {ElementType::F6E2M3FN,      6,  Coding::SmallFloat, kPlanes | kCrossedLines},
    {ElementType::F6E3M2FN,      6,  Coding::SmallFloat, kPlanes | kCrossedLines},
    {ElementType::Bool,          8,  Coding::Unsigned,   kNoStreams},
    {ElementType::I8,            8,  Coding::Signed,     kPlanes | kCrossedLines},
    {ElementType::U8,            8,  Coding::Unsigned,   kPlanes | kCrossedLines},
    {ElementType::F8E3M4,        8,  Coding::OtherFloat, kNoStreams},
    {ElementType::F8E4M3,        8,  Coding::OtherFloat, kNoStreams},
    {ElementType::F8E4M3FN,      8,  Coding::SmallFloat, kPlanes | kCrossedLines},
    {ElementType::F8E4M3FNUZ,    8,  Coding::SmallFloat, kPlanes | kCrossedLines},
    {ElementType::F8E4M3B11FNUZ, 8,  Coding::SmallFloat, kPlanes | kCrossedLines},
    {ElementType::F8E5M2,        8,  Coding::SmallFloat, kPlanes | kCrossedLines},
    {ElementType::F8E5M2FNUZ,    8,  Coding::OtherFloat, kNoStreams},
    {ElementType::F8E5M3FNU,     8,  Coding::OtherFloat, kNoStreams},
    {ElementType::F8E8M0FNU,     8,  Coding::PowerOfTwo, kNoStreams},
    {ElementType::I16,           16, Coding::Signed,     kNoStreams},
    {ElementType::U16,           16, Coding::Unsigned,   kNoStreams},
    {ElementType::BF16,          16, Coding::BrainFloat, kPlanes},
    {ElementType::F16,           16, Coding::HalfFloat,  kPlanes},
});
// clang-format on

// Null if there is no such row.
const WeightFormat* find_format(ElementType type, bool has_table = false);

// Such as "packed i4". `type` is that of the codes.
std::string describe(const WeightFormat& format, ElementType type);

// An array of make<format>() for each row, made at compile time.
template <class Make>
consteval auto for_each_format(Make make) {
  return [&]<size_t... kRows>(std::index_sequence<kRows...>) {
    return std::array{make.template operator()<kWeightFormats[kRows]>()...};
  }(std::make_index_sequence<kWeightFormats.size()>());
}

inline size_t row_of(const WeightFormat& format) { return &format - kWeightFormats.data(); }

}  // namespace nybble::library
