// Divides a product into tasks, and gives each to a method.
#pragma once

#include "library/matmul/method.h"

namespace nybble::library {

struct Operands {
  const OperandData& lhs;
  const OperandData& rhs;
  const RowSource* lhs_source = nullptr;  // Stands in for `lhs`, if set.
};

void execute(const MatmulSpec& spec, const Method& method, const Operands& operands, void* out,
             ThreadPool& pool);
// On this thread.
void execute_batches(const MatmulSpec& spec, const Method& method, const Operands& operands,
                     void* out, Range batches);

}  // namespace nybble::library
