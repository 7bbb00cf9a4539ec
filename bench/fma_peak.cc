// Prints the GFLOP/s that one core reaches with nothing but f32 multiply-adds in registers.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/machine.h"

namespace {

constexpr int kChains = 12;
constexpr int kSteps = 1 << 20;

template <int kLanes>
[[gnu::always_inline]] inline double flops_of_a_burst() {
  using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
  static volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
  for (const Vector& sum : sums) {
    for (int lane = 0; lane < kLanes; ++lane) opaque = std::min<float>(sum[lane], 0.5F);
  }
  return 2.0 * kLanes * kChains * kSteps;
}

#if defined(__x86_64__)
[[gnu::target("avx512f")]] double burst_of_16() { return flops_of_a_burst<16>(); }
[[gnu::target("avx2,fma")]] double burst_of_8() { return flops_of_a_burst<8>(); }
#endif

double burst() {
#if defined(__x86_64__)
  if (nybble::supported_isa() >= nybble::Isa::Avx512) return burst_of_16();
  if (nybble::supported_isa() == nybble::Isa::Avx2) return burst_of_8();
#endif
  return flops_of_a_burst<4>();
}

}  // namespace

int main() {
  double best = 0;
  for (int round = 0; round < 100; ++round) {
    const auto start = std::chrono::steady_clock::now();
    const double flops = burst();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, flops / seconds.count());
  }
  fmt::print("{:.1f}\n", best / 1e9);
}
