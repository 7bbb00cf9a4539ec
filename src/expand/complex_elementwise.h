#pragma once

#include <span>

#include "expand/math/complex.h"

namespace nybble::expand {

// An elementwise op with a complex operand or result, as real ops. A value that is not complex
// has no `im`, among the operands and in the result.
math::Complex lower_complex_elementwise(const ir::Node& node,
                                        std::span<const math::Complex> operands);

}  // namespace nybble::expand
