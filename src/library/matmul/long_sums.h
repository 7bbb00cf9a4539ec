#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// A method adds its blocks to the result one after another. This cuts a longer depth into runs that
// have totals of their own, and those into groups of runs, so the error grows as its logarithm.
void run_in_short_sums(ElementType type, const Method& method, const Task& task, Finished finished);

}  // namespace nybble::library
