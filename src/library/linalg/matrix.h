// Strided matrices of float, double or their complex numbers, for the factorisations.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "base/thread_pool.h"
#include "library/matmul.h"

namespace nybble::library {

template <class T>
using RealOf = decltype(std::real(T()));
template <class T>
constexpr bool kIsComplex = !std::is_same_v<T, RealOf<T>>;

template <class T>
T conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

// std::complex checks each product for NaNs, which keeps loops from being vectorised.
template <class T>
T times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  } else {
    return a * b;
  }
}

template <class T>
struct Matrix {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride = 1;
  // Only for matrices that are read, through value() or multiply().
  bool conjugated = false;

  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  T value(int64_t i, int64_t j) const {
    return conjugated ? conjugate((*this)(i, j)) : (*this)(i, j);
  }

  Matrix block(int64_t row, int64_t column, int64_t height, int64_t width) const {
    return {data + row * row_stride + column * column_stride,
            height,
            width,
            row_stride,
            column_stride,
            conjugated};
  }
  // The block from an element to the far corner.
  Matrix from(int64_t row, int64_t column) const {
    return block(row, column, rows - row, columns - column);
  }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride, conjugated}; }
  Matrix conj() const { return {data, rows, columns, row_stride, column_stride, !conjugated}; }
  Matrix adjoint() const { return transposed().conj(); }
};

// out = a b, or out += a b, or out -= a b.
template <class T>
void multiply(Matrix<T> a, Matrix<T> b, ResultMode mode, Matrix<T> out, ThreadPool& pool) {
  using Real = RealOf<T>;
  constexpr int kParts = kIsComplex<T> ? 2 : 1;
  constexpr ElementType kType = sizeof(Real) == 4 ? ElementType::F32 : ElementType::F64;
  MatmulSpec spec{kType, {}, out.rows, out.columns, a.columns};
  spec.lhs = {kType, kParts * a.row_stride, kParts * a.column_stride};
  spec.rhs = {kType, kParts * b.column_stride, kParts * b.row_stride};
  spec.out = {kParts * out.row_stride, kParts * out.column_stride};
  if (mode == ResultMode::Store && kIsComplex<T>) {
    for (int64_t i = 0; i < out.rows; ++i) {
      for (int64_t j = 0; j < out.columns; ++j) out(i, j) = 0;
    }
    mode = ResultMode::Add;
  }
  const ResultMode opposite = mode == ResultMode::Add ? ResultMode::Subtract : ResultMode::Add;
  for (int i = 0; i < kParts; ++i) {
    for (int j = 0; j < kParts; ++j) {
      const bool negated = ((i & j) ^ (i & a.conjugated) ^ (j & b.conjugated)) != 0;
      spec.mode = negated ? opposite : mode;
      Matmul(spec).run(reinterpret_cast<Real*>(a.data) + i, reinterpret_cast<Real*>(b.data) + j,
                       reinterpret_cast<Real*>(out.data) + (i ^ j), pool);
    }
  }
}

}  // namespace nybble::library
