#pragma once

#include "ir/graph.h"

namespace nybble::reader {

// JAX's combiner for argmax and argmin picks the first of two NaNs by its place among the
// arguments, so it must see elements in order. This gives an equivalent that goes by their indices,
// and may see them in any order; or null, for any other region.
ir::Region commutative_arg_extremum(const ir::Graph& region);

}  // namespace nybble::reader
