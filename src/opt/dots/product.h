#pragma once

#include <memory>

#include "opt/dots/operand.h"
#include "opt/dots/product_routine.h"

namespace nybble::opt::dots {

struct Product {
  ir::Value result;  // Has the elements of the dot, in the type of the arithmetic.
  std::shared_ptr<const ProductRoutine> routine;
  // What the routine reads as the values of each operand.
  ir::Value lhs_values;
  ir::Value rhs_values;
};

// Merges the axes of a space into the batch, rows, columns and depth of one matrix product, and
// calls it. An array that strides cannot describe is first copied, in its own type. With
// `keeps_roles`, the batch, rows and columns are those of the dot wherever a copy can make them so.
Product build_product(ir::Builder& builder, const Space& space, Operand lhs, Operand rhs,
                      ElementType type, library::Arithmetic arithmetic, const Machine& machine,
                      bool keeps_roles = false);

}  // namespace nybble::opt::dots
