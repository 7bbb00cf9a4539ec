// Division by a value that a loop does not change, as a product with its reciprocal and one
// correction. That is the correctly rounded quotient (Brisebarre, Muller and Raina, 2004) unless
// something overflows or underflows, and then the loop divides after all.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "kernel/code/code.h"
#include "kernel/native/processor.h"

namespace nybble::kernel {

// For each instruction, whether it is such a division, in a loop that would wait for the divider.
std::vector<bool> find_slow_divisions(const Code& code, const Processor& processor);

// What depends on the divisor alone goes to the end of `before_loop`. Its lanes may be fewer
// than the dividend's, and then repeat.
llvm::Value* divide_by_reciprocal(llvm::IRBuilder<>& ir, llvm::BasicBlock& before_loop,
                                  llvm::Value* dividend, llvm::Value* divisor);

}  // namespace nybble::kernel
