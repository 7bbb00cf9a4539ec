#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

template <ir::Op kOp>
ir::Values import_elementwise(Site& site) {
  return {site.builder.elementwise(kOp, site.operands)};
}

ir::Values import_compare(Site& site);
ir::Values import_select(Site& site);

// Integers that compare as the floats do in IEEE total order: x < 0 ? x ^ max : x, on their bits.
ir::Value total_order_key(ir::Builder& builder, ir::Value x);

}  // namespace nybble::reader
