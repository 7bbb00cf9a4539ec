// The lines that the `explain` setting writes to standard error, one for each dot.
#pragma once

#include "opt/dots/product.h"

namespace nybble::opt::dots {

void explain_product(const ir::Node& dot, const Product& product);
void explain_fused(const ir::Node& dot);

}  // namespace nybble::opt::dots
