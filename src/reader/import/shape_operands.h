// A custom call with indices_of_shape_operands has, for each result, an operand that holds its
// dimensions. The target never sees those operands.
#pragma once

#include <vector>

#include "reader/import/site.h"

namespace nybble::reader {

// Takes such operands out of the site, and gives it static result types. Those live in the vector.
std::vector<Type> apply_shape_operands(Site& site);
// The positions, among the op's operands, of all the others.
Dims passed_operands(const Site& site);

}  // namespace nybble::reader
