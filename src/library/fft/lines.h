// The vectorised steps of an FFT. Each vector lane holds a transform of its own.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

#include "library/simd/isa.h"

namespace nybble::library {

// Longer prime factors cost more than Bluestein's algorithm does.
constexpr int kMaxRadix = 127;

template <class T>
struct FftPass {
  int radix;
  std::vector<std::complex<T>> roots;     // The radix's own roots of unity.
  std::vector<std::complex<T>> twiddles;  // radix - 1 for each group of butterflies.
};

// Element i of line l is at data[l * line_stride + i * stride]. One of the strides is 1.
template <class Element>
struct Lines {
  Element* data;
  int64_t line_stride;
  int64_t stride;

  Lines from_line(int64_t line) const { return {data + line * line_stride, line_stride, stride}; }
};

template <class T>
struct FftJob {
  Lines<const std::complex<T>> from;
  Lines<std::complex<T>> to;
  int64_t count;
  bool inverse = false;
  T scale = 1;
};

// A Stockham transform. If it is the first half of a longer one, result k of line l is multiplied
// by a root to the power k * l, which is kept as two factors so that the tables stay small.
template <class T>
struct FftPasses {
  int64_t length = 1;
  std::vector<FftPass<T>> passes;
  std::vector<T> lane_twiddles;                 // [k][real, imaginary][l % lanes]
  std::vector<std::complex<T>> group_twiddles;  // [l / lanes][k]
};

// clang-format off
NYBBLE_PER_ISA(
template <class T>
struct FftSteps {
  static int lanes();
  // Lines `begin`, a multiple of lanes(), to `end`.
  static void transform(const FftPasses<T>& plan, const FftJob<T>& job, int64_t begin, int64_t end);
  // out = a * b, or a * conj(b).
  static void multiply(const std::complex<T>* a, const std::complex<T>* b, bool conjugate,
                       std::complex<T>* out, int64_t count);
  // Between the spectrum of 2 * half real numbers and that of the same memory seen as complex
  // numbers, for the pairs of elements k and half - k with k from `begin` to `end`.
  static void untangle(const std::complex<T>* from, const std::complex<T>* twiddles, bool inverse,
                       std::complex<T>* to, int64_t half, int64_t begin, int64_t end);
};)
// clang-format on

}  // namespace nybble::library
