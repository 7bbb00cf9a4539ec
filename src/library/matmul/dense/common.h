// What the two methods that multiply plain numbers share. Operands of any other format are decoded
// a cache block at a time, each weight in full, so both give the product exactly as it is written.
#pragma once

#include "library/matmul/dense/kernels.h"
#include "library/matmul/method.h"

namespace nybble::library {

// Cycles for each element. They need only rank the methods.
constexpr double kCopyCycles = 0.15;
constexpr double kTransposeCycles = 0.45;
constexpr double kDecodeCycles = 0.25;
constexpr double kWordCycles = 0.5;  // To transpose and decode words of small integers.
constexpr double kScalarCycles = 2;
constexpr double kLineCycles = 30;

// Whether the kernels can read an operand where it is.
inline bool is_plain(const MatmulSpec& spec, const MatrixLayout& layout,
                     const Quantization& quantization) {
  return bit_width(layout.type) == bit_width(spec.type) &&
         is_float(layout.type) == is_float(spec.type) && !quantization.any();
}

// To read lines of `length` elements that are `step` apart, from lines that are `stride` apart.
inline double read_cycles(int64_t lines, int64_t stride, int64_t length, int64_t step) {
  const double each = step == 1 ? kCopyCycles : stride == 1 ? kTransposeCycles : kScalarCycles;
  return static_cast<double>(lines) * length * each + kLineCycles * (step == 1 ? lines : 1);
}

// For each element, beyond a conversion and a scale.
inline double further_term_cycles(const Quantization& quantization) {
  return kDecodeCycles * std::max(count_terms(quantization) - 1, 0);
}

// A stride for rows in a buffer that keeps them apart in the cache.
template <class T>
int64_t padded_stride(int64_t length) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return (ceil_div(length, kLine) | 1) * kLine;
}

template <class T>
const T* element(const Array& array, int64_t i, int64_t k) {
  return reinterpret_cast<const T*>(array.address(i, k));
}

template <template <class> class Typed, class... Args>
std::unique_ptr<Method> make_typed(const MatmulSpec& spec, Args... args) {
  if (spec.type == ElementType::F32) return std::make_unique<Typed<float>>(spec, args...);
  if (spec.type == ElementType::F64) return std::make_unique<Typed<double>>(spec, args...);
  if (spec.type == ElementType::I32) return std::make_unique<Typed<uint32_t>>(spec, args...);
  return std::make_unique<Typed<uint64_t>>(spec, args...);
}

}  // namespace nybble::library
