// Sorting by keys instead of by a comparator.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace nybble::expand {

struct SortKey {
  ir::Value values;
  bool descending = false;
};

// The keys of the inputs, the most significant first, if the comparator computes the same keys
// from each side and compares them in lexicographic order.
std::optional<std::vector<SortKey>> find_sort_keys(ir::Builder& builder,
                                                   const ir::Graph& comparator,
                                                   const ir::Values& inputs);

// The I32 positions along the axis that put the keys in order. The sort is stable, and floats
// compare as numbers.
ir::Value argsort(ir::Builder& builder, const std::vector<SortKey>& keys, int64_t axis);

// Integers that compare as floats do in IEEE total order: x < 0 ? x ^ max : x, on their bits. Any
// other type is its own key.
ir::Value total_order_key(ir::Builder& builder, ir::Value x);

}  // namespace nybble::expand
