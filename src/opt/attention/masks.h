// Finds when a tile of scores adds nothing to any result, because a softmax gives it no weight.
#pragma once

#include "opt/attention/sweep.h"

namespace nybble::opt::attention {

// Where a mask removes a score, it is far below this. So its weight is 0 if the query's maximum is
// above this, which the loops check.
constexpr double kLeastMaximum = -5000;
// A bias removes a score if it is no greater. That takes the score itself to be far smaller.
constexpr double kRemovingBias = -1e8;

struct Masks {
  // A term that no score leads to.
  struct Mask {
    enum Keeps : uint8_t { IfTrue, IfFalse, IfAbove, IfBelow } keeps;
    int term;
    double limit = 0;
  };

  std::vector<Mask> masks;  // A score counts only if all of them keep it.
  int maximum = -1;         // The term that is subtracted.

  // The inputs that they read.
  std::vector<const Input*> inputs(const Sweep& sweep) const;
  bool follow_from_positions(const Sweep& sweep) const;
};

// There are none unless every outlet allows it.
Masks find_masks(const Sweep& sweep);

}  // namespace nybble::opt::attention
