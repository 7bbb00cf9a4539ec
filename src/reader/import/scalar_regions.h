// Regions over scalars. The IR's reductions and scatters take only elementwise ones; a region with
// captures, control flow or arrays inside runs in explicit loops instead.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Closes a region whose arguments are `count` scalars.
Closure close_scalar_region(const Site& site, const Block& block, size_t count);

// An operand as the elements of a region's argument, which may be wider.
ir::Value promote_operand(const Site& site, size_t index, const Type& to);

// The operands that a region combines: two sets of `count`, which start at these positions.
struct CombinedOperands {
  size_t count;
  size_t inputs;
  size_t more;
};

// A region that combines two sets of scalars into one, with both sets of operands in its types.
struct Combination {
  Closure combiner;
  ir::Values inputs;
  ir::Values more;
};

Combination read_combination(const Site& site, const Block& block, const CombinedOperands& at);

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
