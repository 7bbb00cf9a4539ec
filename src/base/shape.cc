#include "base/shape.h"

#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/join.h"

namespace nybble {

int64_t Shape::count() const { return product(dims); }

int64_t Shape::bytes() const { return ceil_div(count() * bit_width(type), 8); }

void validate(const Shape& shape) {
  require(shape.rank() <= kMaxRank, "rank {} is past the limit of {}", shape.rank(), kMaxRank);
  // Empty dimensions do not excuse the others, whose strides are still computed.
  int64_t count = 1;
  for (const int64_t size : shape.dims) {
    require(size >= 0, "{} has a negative dimension", shape);
    if (size == 0) continue;
    require(size <= kMaxElements / count, "{} is past the limit of 2^52 elements", shape);
    count *= size;
  }
}

int64_t product(std::span<const int64_t> dims) {
  int64_t result = 1;
  for (const int64_t size : dims) result *= size;
  return result;
}

Dims row_major_strides(std::span<const int64_t> dims) {
  Dims strides(dims.size());
  int64_t stride = 1;
  for (size_t axis = dims.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= dims[axis];
  }
  return strides;
}

Dims sequence(int64_t count) {
  Dims values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Dims pick(std::span<const int64_t> values, std::span<const int64_t> axes) {
  Dims picked;
  picked.reserve(axes.size());
  for (const int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

Dims other_axes(int rank, std::span<const int64_t> axes) {
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) others.push_back(axis);
  }
  return others;
}

Dims concat(Dims first, std::span<const int64_t> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void validate_axes(std::span<const int64_t> axes, int rank, std::string_view what) {
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    require(axis >= 0 && axis < rank, "{}: axis {} is out of range for rank {}", what, axis, rank);
    require(!seen[axis], "{}: axis {} is repeated", what, axis);
    seen[axis] = true;
  }
}

std::string to_string(const Shape& shape) { return to_string(shape.type) + to_string(shape.dims); }

std::string to_string(std::span<const int64_t> dims) { return "[" + joined(dims, ",") + "]"; }

}  // namespace nybble
