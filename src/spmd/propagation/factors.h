// An op's sharding rule. The axes of its arrays are made of factors: a product has batch, row,
// column and summed ones. Arrays that share a factor are best cut alike along it.
#pragma once

#include <optional>

#include "ir/sharding.h"

namespace nybble::spmd {

struct Factor {
  enum Kind : uint8_t {
    Free,    // The work can be cut along it.
    Summed,  // Likewise, and each part then gives one term of the results.
    Whole,   // One process needs all of it.
  };

  int64_t size;
  Kind kind = Free;
};

struct Factors {
  // An axis may be longer or shorter than its one factor, as the input of a slice or a window is.
  std::vector<Factor> factors;
  std::vector<ir::AxisFactors> arrays;  // The operands, then the results.
};

// Nothing for an op without a rule, or with regions that take whole arrays.
std::optional<Factors> factors_of(const ir::Node& node);
// For arrays of these dimensions that go together element by element.
Factors alike_factors(const Dims& dims, size_t arrays);

// Where the factors of a convolution are. Each spatial axis has its positions and its taps.
struct ConvolutionFactors {
  enum : int { kBatch, kOutputs, kInputs };
  static constexpr int positions(int spatial) { return 3 + 2 * spatial; }
  static constexpr int taps(int spatial) { return 4 + 2 * spatial; }
};

}  // namespace nybble::spmd
