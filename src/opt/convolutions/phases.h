// A convolution of a dilated input skips the inserted zeros by splitting its outputs into phases:
// output o has phase o % period, and all outputs of a phase use the same taps of the kernel.
#pragma once

#include <optional>
#include <vector>

#include "ir/window.h"

namespace nybble::opt {

// Consecutive phases that read the same input elements. Output j of phase p is the sum over t of
//   input[input_start + j * input_step + t * input_tap_step] *
//   kernel[kernel_start + p * kernel_phase_step + t * kernel_tap_step],
// where the input is zero outside its bounds.
struct PhaseGroup {
  int64_t phases = 1;
  int64_t outputs = 0;
  int64_t taps = 0;
  int64_t input_start = 0;
  int64_t kernel_start = 0;
  int64_t kernel_phase_step = 0;
};

// Along one spatial dimension.
struct Phases {
  int64_t period;
  int64_t input_step;
  int64_t input_tap_step;
  int64_t kernel_tap_step;
  std::vector<PhaseGroup> groups;

  int64_t input_end(const PhaseGroup& group) const {
    return group.input_start + (group.outputs - 1) * input_step +
           (group.taps - 1) * input_tap_step + 1;
  }
};

// Nothing if it takes more than a few groups, which needs a stride or a kernel dilation too.
std::optional<Phases> split_into_phases(const ir::Window& window, int64_t output_size);

}  // namespace nybble::opt
