// The methods for up to 16 rows against narrow weights. Such a product waits for memory, so the
// weights are read once, as several streams, and are decoded in registers with no buffer between.
// They win while decoding each weight again for each row costs less than storing it.
//
// "planes" makes floats of the weights; a plane is one vector of them. "limbs", for weights of up
// to 4 bits, cuts each activation into bytes, its limbs, and multiplies integers, which takes about
// half the instructions. Here it serves only weights that are contiguous along the columns:
// integer_tiles/ has the others. Each function gives null where it does not apply.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

// Where groups of weights share a scale along the depth, or there are no groups.
std::unique_ptr<Method> stream_method(const MatmulSpec& spec);
// Where groups run across the depth, so that each activation meets a scale of its own.
std::unique_ptr<Method> crossed_group_method(const MatmulSpec& spec);

}  // namespace nybble::library
