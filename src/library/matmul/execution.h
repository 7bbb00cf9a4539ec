// Divides a product into tasks, gives each to a method, and finishes the sums while they are in
// cache.
#pragma once

#include <optional>

#include "library/matmul/method.h"

namespace nybble::library {

// One run of a product. The method was planned without the factors.
struct Product {
  const MatmulSpec& spec;
  const Method& method;
  const OperandData& lhs;
  const OperandData& rhs;
  const RowSource* lhs_source;
  Result result;
};

void execute(const Product& product, ThreadPool& pool);
// Some rows or columns, counted on through the batch, on this thread. The depth must be one part.
void execute_part(const Product& product, Side side, Range lines);

// Dividing the depth between threads changes the rounding, so it follows from the shapes alone.
int64_t depth_parts(const MatmulSpec& spec, const Method& method);
// The axis along which the result's elements are neighbours.
std::optional<Side> contiguous_side(const MatmulSpec& spec);

}  // namespace nybble::library
