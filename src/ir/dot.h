#pragma once

#include "ir/builder.h"

namespace nybble::ir {

// StableHLO's dot_general. The result has the batch axes, then the free axes of each side.
// The two operands and the result may all have different types.
struct DotAttrs {
  Dims lhs_batch;
  Dims rhs_batch;
  Dims lhs_contracting;
  Dims rhs_contracting;
  // Precision HIGHEST: plain float arithmetic, even on packed weights.
  bool highest = false;

  std::string describe() const;
  void verify(const Node& node) const;
};

Value dot(Builder& builder, Value lhs, Value rhs, const DotAttrs& attrs, ElementType result_type);

}  // namespace nybble::ir
