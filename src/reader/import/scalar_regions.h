// Regions over scalars. The IR's reductions and scatters take only elementwise ones; a region with
// captures, control flow or arrays inside runs in explicit loops instead.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Closes a region whose arguments are `count` scalars.
Closure close_scalar_region(const Site& site, const Block& block, size_t count);

// Closes a region that combines two sets of scalars into one, and converts `inputs` and `more` to
// its types, which may be wider than theirs.
Closure close_combiner(const Site& site, const Block& block, ir::Values& inputs, ir::Values& more);

bool is_elementwise(const Closure& closure);

// Applies any scalar region to each position of arrays of equal dimensions.
ir::Values apply_to_elements(ir::Builder& builder, const Closure& function,
                             const ir::Values& arguments);

// These two accept any combiner.
ir::Values reduce_with(ir::Builder& builder, const Closure& combiner, const ir::Values& inputs,
                       const ir::Values& initial, const Dims& axes);
ir::Values scatter_with(ir::Builder& builder, const Closure& combiner, const ir::Values& targets,
                        const ir::Values& updates, const ir::Values& indices,
                        const ir::ScatterAttrs& attrs);

// Each element's place in row-major order.
ir::Value flat_positions(ir::Builder& builder, const Dims& dims);

}  // namespace nybble::reader
