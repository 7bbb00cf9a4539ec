// "tiles": a block of the result stays in registers, with the columns in the lanes. It suits every
// product, and wins once there are enough rows to reuse each element of the right operand.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

std::unique_ptr<Method> tile_method(const MatmulSpec& spec, const Machine& machine = {});

}  // namespace nybble::library
