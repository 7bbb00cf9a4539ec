#include "opt/convolutions/phases.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace nybble::opt {
namespace {

constexpr size_t kMaxGroups = 4;
// Bounds the search for each phase's first tap.
constexpr int64_t kMaxDilation = 4096;

bool extend(PhaseGroup& group, const PhaseGroup& next) {
  const int64_t distance = next.kernel_start - group.kernel_start;
  if (next.outputs != group.outputs || next.taps != group.taps ||
      next.input_start != group.input_start ||
      (group.phases > 1 && distance != group.phases * group.kernel_phase_step)) {
    return false;
  }
  group.kernel_phase_step = distance / group.phases++;
  return true;
}

}  // namespace

std::optional<Phases> split_into_phases(const ir::Window& window, int64_t output_size) {
  const int64_t dilation = window.input_dilation;
  if (dilation > kMaxDilation) return std::nullopt;
  // A step that is never taken may be too large to compute with.
  const int64_t stride = output_size > 1 ? window.stride : 1;
  const int64_t spacing = window.taps > 1 ? window.tap_dilation : 1;
  const int64_t stride_factor = std::gcd(stride, dilation);
  const int64_t spacing_factor = std::gcd(spacing, dilation);
  Phases result{std::min(dilation / stride_factor, output_size), stride / stride_factor,
                spacing / spacing_factor, dilation / spacing_factor};
  for (int64_t phase = 0; phase < result.period; ++phase) {
    PhaseGroup group{1, ceil_div(output_size - phase, result.period)};
    for (int64_t tap = 0; tap < std::min(window.taps, result.kernel_tap_step); ++tap) {
      const int64_t place =
          checked_add(phase * stride + tap * spacing, checked_mul(window.pad_low, -1));
      if (place % dilation != 0) continue;
      group.taps = ceil_div(window.taps - tap, result.kernel_tap_step);
      group.input_start = place / dilation;
      group.kernel_start = tap;
      break;
    }
    if (result.groups.empty() || !extend(result.groups.back(), group)) {
      if (result.groups.size() == kMaxGroups) return std::nullopt;
      result.groups.push_back(group);
    }
  }
  return result;
}

}  // namespace nybble::opt
