// Keeps what passes between tasks in cache, in two ways.
//
// A chain of kernels and products that work row by row, as those of a softmax, an MLP or attention
// do, runs a few rows at a time, and what passes only between them is never stored whole.
//
// An elementwise kernel that follows a product, such as its bias, activation, residual or
// requantisation, is its epilogue: the product calls it on each block that it finishes.
#pragma once

#include "schedule/schedule.h"

namespace nybble::schedule {

// Replaces runs of such tasks by Tiled ones. Lifetimes are not planned yet.
void tile_chains(Schedule& schedule, const Machine& machine);

}  // namespace nybble::schedule
