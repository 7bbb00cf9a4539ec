// The library's convolutions as routines, whose operands are the input and the weights.
#pragma once

#include <memory>

#include "ir/routine.h"
#include "library/convolution/depthwise.h"
#include "library/convolution/winograd_gradient.h"

namespace nybble::opt {

// The input and the rows consist of so many `images`, which do not mix.
std::shared_ptr<const ir::Routine> convolution_routine(const library::WindowProductSpec& spec,
                                                       int64_t images, const Machine& machine);
std::shared_ptr<const ir::Routine> depthwise_routine(const library::DepthwiseSpec& spec);
std::shared_ptr<const ir::Routine> gradient_routine(const library::WinogradGradient& gradient);
// Two routines: the first prepares the weights, so that it can leave a loop or be kept.
ir::Value call_winograd(ir::Builder& builder, const library::Winograd& winograd, ir::Value input,
                        ir::Value weights, const Shape& result);

}  // namespace nybble::opt
