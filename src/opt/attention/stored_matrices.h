// Finds the keys and values of a sweep where they are stored, so that a tile reads and decodes only
// its own part of a cache.
#pragma once

#include <optional>

#include "opt/attention/score_flow.h"

namespace nybble::opt::attention {

// Adds a product's operand to the inputs. It sees through a choice of one array from a stack, and
// through conversions, scales and offsets of narrow numbers. A step of decoding gives nothing for
// an operand that would be copied.
std::optional<int> add_matrix(Sweep& sweep, ScoreFlow& flow, const Input& operand);

}  // namespace nybble::opt::attention
