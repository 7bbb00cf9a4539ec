// Factorisations of real matrices so small that a call would take longer than they do. They are
// written out as elementwise ops on arrays with an element for each matrix, so they fuse, stay in a
// loop's registers, and fill vectors across a batch. Each gives nothing for any other matrices.
#pragma once

#include "ir/builder.h"

namespace nybble::expand {

// Of the lower triangle.
ir::Value tiny_cholesky(ir::Builder& builder, ir::Value a);
// The x for which a x = b.
ir::Value tiny_solve(ir::Builder& builder, ir::Value a, ir::Value b, bool lower,
                     bool unit_diagonal);
// As small_lu().
ir::Values tiny_lu(ir::Builder& builder, ir::Value a);

}  // namespace nybble::expand
