#pragma once

#include <optional>

#include "opt/dots/operand.h"

namespace nybble::opt::dots {

// Codes are often packed in another order than their own: the highest first, or as AWQ deals out
// columns. This turns the axes of a space so that they pass through `weights` in the order of
// memory. If that changes the order of the result, it gives the access, with no array, that
// restores it.
std::optional<Access> follow_weights(Space& space, Operand& weights, Operand& other);

}  // namespace nybble::opt::dots
