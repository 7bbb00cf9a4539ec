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

}  // namespace nybble
