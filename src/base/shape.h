#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/element_type.h"
#include "base/format.h"

namespace nybble {

using Dims = std::vector<int64_t>;

constexpr int kMaxRank = 64;
// Leaves room to address every bit of an array in 64-bit arithmetic.
constexpr int64_t kMaxElements = int64_t{1} << 52;

// A dense row-major array. A token is an array of no elements: {Token, {0}}.
struct Shape {
  ElementType type = ElementType::F32;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t count() const;
  int64_t bytes() const;
  bool operator==(const Shape&) const = default;
};

// Refuses negative dimensions, and ranks and sizes past the limits. Check shapes from outside
// once; count() and bytes() are then safe.
void validate(const Shape& shape);

int64_t product(std::span<const int64_t> dims);
Dims row_major_strides(std::span<const int64_t> dims);
// 0, 1, ..., count - 1.
Dims sequence(int64_t count);
// values[axes[0]], values[axes[1]], ...
Dims pick(std::span<const int64_t> values, std::span<const int64_t> axes);
// The axes below `rank` that are not listed, in order.
Dims other_axes(int rank, std::span<const int64_t> axes);
Dims concat(Dims first, std::span<const int64_t> second);
// Refuses axes that repeat or are not below `rank`. `what` names them in the message.
void validate_axes(std::span<const int64_t> axes, int rank, std::string_view what);

std::string to_string(const Shape& shape);             // f32[2,3]
std::string to_string(std::span<const int64_t> dims);  // [2,3]
inline std::string dims_text(const Dims& dims) { return to_string(std::span(dims)); }

}  // namespace nybble

template <>
struct fmt::formatter<nybble::Shape> : nybble::FormatWithToString<nybble::Shape> {};
template <>
struct fmt::formatter<nybble::Dims> : nybble::FormatWith<nybble::Dims, nybble::dims_text> {};
