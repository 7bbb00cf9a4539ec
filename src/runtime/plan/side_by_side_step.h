#pragma once

#include "runtime/plan/step.h"

namespace nybble::runtime {

// The members share the frame, so none may take or write a slot that another reads.
std::unique_ptr<Step> make_side_by_side_step(std::vector<std::unique_ptr<Step>> members);

}  // namespace nybble::runtime
