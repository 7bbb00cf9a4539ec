// Strided matrices of float, double or their complex numbers, for the factorisations.
#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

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
  // Among dense matrices that lie one after another.
  Matrix later(int64_t count) const {
    return {data + count * rows * columns, rows, columns, row_stride, column_stride, conjugated};
  }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride, conjugated}; }
  Matrix conj() const { return {data, rows, columns, row_stride, column_stride, !conjugated}; }
  Matrix adjoint() const { return transposed().conj(); }
};

}  // namespace nybble::library
