#pragma once

#include <string>

#include "base/tensor.h"

namespace nybble::cli {

// Its type, and its elements in nested lists, a row to a line. As in NumPy, a large array shows
// only the ends of each axis.
std::string tensor_text(const Tensor& tensor);

}  // namespace nybble::cli
