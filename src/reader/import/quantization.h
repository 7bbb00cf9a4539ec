// Quantized tensors are held as their integers, and computed on as the reals that they stand for.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Changes the integers of one quantized type to those of another.
ir::Value requantize(ir::Builder& builder, ir::Value x, const Type& from, const Type& to);

void expect_one_quantization(const Site& site);
void dequantize_operands(Site& site);
void quantize_results(const Site& site, ir::Values& results);

}  // namespace nybble::reader
