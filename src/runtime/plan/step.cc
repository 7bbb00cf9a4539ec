#include "runtime/plan/step.h"

#include "runtime/transfer.h"

namespace nybble::runtime {

Memory allocate_array(int64_t bytes) {
  Memory array = Memory::allocate(bytes);
  if (bytes > 0) array.data()[bytes - 1] = std::byte{0};
  return array;
}

Memory make_overwritable(Memory array, ThreadPool& pool) {
  return array.can_overwrite() ? std::move(array) : duplicate(array, pool);
}

Memory Output::obtain(Frame& frame) const {
  for (const int slot : replaceable) {
    if (frame[slot] && frame[slot].can_overwrite()) return std::move(frame[slot]);
  }
  return allocate_array(bytes);
}

std::vector<Output> plan_outputs(const schedule::ScheduledTask& task, const Slots& slots) {
  std::vector<Output> outputs;
  for (size_t output = 0; output < task.outputs.size(); ++output) {
    outputs.push_back({task.outputs[output].shape().bytes()});
    for (size_t input = 0; input < task.inputs.size(); ++input) {
      if (slots.inputs[input].consumed && task.may_replace(input, output)) {
        outputs.back().replaceable.push_back(slots.inputs[input].slot);
      }
    }
  }
  return outputs;
}

}  // namespace nybble::runtime
