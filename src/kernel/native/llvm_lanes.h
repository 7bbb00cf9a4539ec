// Vectors of any length, in the forms that LLVM makes good code of.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "kernel/code/code.h"

namespace nybble::kernel {

llvm::Type* lane_type(llvm::IRBuilder<>& ir, Type type);
// One lane is a scalar.
llvm::Type* widen(llvm::Type* type, int64_t lanes);

llvm::Value* pick_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int64_t first, int lanes,
                        int64_t step);
// To a power of two. Between blocks, LLVM would carry the lanes of any other length one by one.
llvm::Value* padded(llvm::IRBuilder<>& ir, llvm::Value* value);

// Whether any lane is set, of a mask that compared numbers of this many bits.
llvm::Value* any_lane(llvm::IRBuilder<>& ir, llvm::Value* mask, int bits);

// A vector over and over, up to so many lanes. Made where it is used, it takes no further register.
llvm::Value* repeat_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int lanes);

// The first lane of each, then the second of each, and so on.
llvm::Value* interleave_lanes(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> vectors);

inline int lanes_of(const llvm::Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

}  // namespace nybble::kernel
