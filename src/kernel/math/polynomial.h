#pragma once

#include <initializer_list>
#include <span>

namespace nybble::kernel::math {

// Coefficients for each precision, lowest power first.
struct Polynomial {
  std::initializer_list<double> f32;
  std::initializer_list<double> f64;

  std::span<const double> coefficients(bool is_f64) const { return is_f64 ? f64 : f32; }
};

}  // namespace nybble::kernel::math
