#include "library/fft/roots.h"

#include <bit>
#include <numbers>

namespace nybble::library {
namespace {

// Whole quarter turns are taken out first, so they are exact.
std::complex<long double> root(int64_t power, int64_t order) {
  const long double angle = std::numbers::pi_v<long double> / 2 * (4 * power % order) / order;
  std::complex<long double> z(std::cos(angle), -std::sin(angle));
  for (int64_t quarter = 0; quarter < 4 * power / order; ++quarter) z = {z.imag(), -z.real()};
  return z;
}

}  // namespace

Roots::Roots(int64_t order) : shift_(static_cast<int>(std::bit_width<uint64_t>(order)) / 2) {
  const int64_t step = int64_t{1} << shift_;
  for (int64_t power = 0; power < step; ++power) fine_.push_back(root(power, order));
  for (int64_t power = 0; power < order; power += step) coarse_.push_back(root(power, order));
}

}  // namespace nybble::library
