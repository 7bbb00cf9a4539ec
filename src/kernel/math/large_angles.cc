#include "kernel/math/large_angles.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace nybble::kernel::math {
namespace {

constexpr double kLargest = 0x1p50;
// The first two parts of 1 / pi have 29 bits, so their products with an f32 are exact.
constexpr double kInversePi[] = {0x1.45f306dp-2, 0x1.9391054p-31, 0x1.4fe13abe8fa9ap-60};
// Adding this leaves no fraction, and the integer in the low bits.
constexpr double kShifter = 0x1.8p52;

// sin(x + half_turns pi)
double sine(double x, double half_turns) {
  const double first = x * kInversePi[0];
  const double second = x * kInversePi[1];
  const double coarse = first + kShifter;
  const double rest = first - (coarse - kShifter) + half_turns;
  const double fine = rest + second + kShifter;
  const double r = (rest - (fine - kShifter) + second + x * kInversePi[2]) * std::numbers::pi;
  const double square = r * r;
  double series = 1;
  for (int n = 12; n > 0; n -= 2) series = 1 - series * (square * (1.0 / (n * (n + 1))));
  const uint64_t sign = (std::bit_cast<uint64_t>(coarse) ^ std::bit_cast<uint64_t>(fine)) << 63;
  return std::bit_cast<double>(std::bit_cast<uint64_t>(r * series) ^ sign);
}

}  // namespace

double sin_of_large_f32(double x) { return std::abs(x) < kLargest ? sine(x, 0) : std::sin(x); }
double cos_of_large_f32(double x) { return std::abs(x) < kLargest ? sine(x, 0.5) : std::cos(x); }

}  // namespace nybble::kernel::math
