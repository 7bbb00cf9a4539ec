#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

template <ir::Op kOp>
ir::Values import_elementwise(Site& site) {
  return {site.builder.elementwise(kOp, site.operands)};
}

ir::Values import_compare(Site& site);
ir::Values import_select(Site& site);

}  // namespace nybble::reader
