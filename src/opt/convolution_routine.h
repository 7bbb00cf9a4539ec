#pragma once

#include <memory>

#include "ir/routine.h"
#include "library/window_product.h"

namespace nybble::opt {

// Its inputs are the array that the windows slide over, and the weights.
std::shared_ptr<const ir::Routine> convolution_routine(const library::WindowProductSpec& spec,
                                                       const Machine& machine);

}  // namespace nybble::opt
