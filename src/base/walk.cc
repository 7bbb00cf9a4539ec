#include "base/walk.h"

namespace nybble {

Walk merge_axes(const Dims& sizes, const Dims& strides) {
  Walk merged;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (!merged.sizes.empty() && merged.strides.back() == strides[axis] * sizes[axis]) {
      merged.sizes.back() *= sizes[axis];
      merged.strides.back() = strides[axis];
    } else {
      merged.sizes.push_back(sizes[axis]);
      merged.strides.push_back(strides[axis]);
    }
  }
  return merged;
}

int64_t parts_in_turn(const Walk& walk, size_t outer_axes, int64_t offset, int64_t count) {
  const auto& [sizes, strides] = walk;
  int64_t last = offset;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (strides[axis] < 0) return 1;
    last += (sizes[axis] - 1) * strides[axis];
  }
  int64_t parts = 1;
  for (size_t axis = 0; axis < outer_axes; ++axis) {
    last -= (sizes[axis] - 1) * strides[axis];
    if (sizes[axis] > 1 && (parts * sizes[axis] * strides[axis] != count || last >= strides[axis]))
      break;
    parts *= sizes[axis];
  }
  return parts;
}

}  // namespace nybble
