#pragma once

#include "library/matmul/operands/decode.h"
#include "library/matmul/words/word_format.h"

namespace nybble::library {

// What sums of integers take off each weight: its zero point if they can, and otherwise what they
// must to stay within 16 bits. The rest joins the biases.
struct TakenZero {
  TakenZero(const Matrix& weights, const WordFormat& format)
      : has_biases(static_cast<bool>(weights.bias)) {
    const WordLayout& layout = format.layout();
    const std::optional<int> zero = weights.zero ? uniform_zero(weights) : 0;
    const int offset = format.offset + zero.value_or(0);
    if (layout.high_bits > 0) {
      taken = 1 << (layout.bits + layout.high_bits - 1);
    } else if (!layout.has_lookup && offset >= 0 && offset < 1 << layout.bits) {
      taken = zero.value_or(0);
    }
    remains = zero != taken;
  }

  // Gives the biases, or null if there are none. Zeros are null if the weights have none.
  const float* fold(const float* zeros, const float* scales, float* biases, int64_t count) const {
    if (remains) NYBBLE_FOR_THIS_CPU(fold_zeros)(zeros, taken, scales, count, has_biases, biases);
    return remains || has_biases ? biases : nullptr;
  }

  bool has_biases;
  int taken = 0;
  bool remains = false;
};

}  // namespace nybble::library
