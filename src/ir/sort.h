#pragma once

#include "ir/builder.h"

namespace nybble::ir {

// StableHLO's sort. It is always stable.
struct SortAttrs {
  int64_t axis;

  std::string describe() const;
  void verify(const Node& node) const;
};

// A negative axis counts from the end. The comparator takes two scalars for each input.
Values sort(Builder& builder, const Values& inputs, int64_t axis, Region comparator);

}  // namespace nybble::ir
