// NumPy's .npy format. The types of ml_dtypes are stored as np.save stores them: as untyped bytes,
// with a whole byte for a narrower element.
#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace nybble::cli {

// Refuses an array of another type.
Tensor decode_npy(std::string_view file, ElementType type);
std::string encode_npy(const Tensor& tensor);

}  // namespace nybble::cli
