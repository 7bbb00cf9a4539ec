#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/function_ref.h"

namespace nybble::scaling {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline double median_of(int runs, FunctionRef<double()> measure) {
  std::vector<double> values(runs);
  std::ranges::generate(values, measure);
  return median(std::move(values));
}

}  // namespace nybble::scaling
