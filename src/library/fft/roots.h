#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace nybble::library {

// The powers of exp(-2 pi i / order), each the product of two entries of short tables.
class Roots {
 public:
  explicit Roots(int64_t order);

  // The power is from 0 to order - 1.
  template <class T>
  std::complex<T> at(int64_t power) const {
    const std::complex<long double> a = coarse_[power >> shift_];
    const std::complex<long double> b = fine_[power & ((int64_t{1} << shift_) - 1)];
    return {static_cast<T>(a.real() * b.real() - a.imag() * b.imag()),
            static_cast<T>(a.real() * b.imag() + a.imag() * b.real())};
  }

 private:
  int shift_;
  std::vector<std::complex<long double>> coarse_;
  std::vector<std::complex<long double>> fine_;
};

}  // namespace nybble::library
