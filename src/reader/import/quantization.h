// Quantized tensors are held as their integers, and computed on as the reals that they stand for.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Changes the integers of one quantized type to those of another.
ir::Value requantize(ir::Builder& builder, ir::Value x, const Type& from, const Type& to);

// Refuses a quantized type that means nothing for an array of those dimensions.
void validate_quantization(const Type& type, const Dims& dims);
// For ops that copy elements: each must keep its scale and zero point in `result`.
void expect_same_quantization(const Site& site, ir::Value result);
void dequantize_operands(Site& site);
void quantize_results(const Site& site, ir::Values& results);

}  // namespace nybble::reader
