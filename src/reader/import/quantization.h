// Quantized tensors are held as their integers, and computed on as the reals that they stand for.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

void dequantize_operands(Site& site);
void quantize_results(const Site& site, ir::Values& results);

}  // namespace nybble::reader
