// The primitives that touch memory, in LLVM's IR. What they load has the width that it has there.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "kernel/code/code.h"
#include "kernel/native/processor.h"

namespace nybble::kernel {

llvm::Value* emit_load(llvm::IRBuilder<>& ir, const Instruction& in, llvm::Value* address,
                       llvm::Value* mask);
llvm::Value* emit_gather(llvm::IRBuilder<>& ir, const Instruction& in, llvm::Value* address,
                         llvm::Value* indices, const Processor& processor);
llvm::Value* emit_store(llvm::IRBuilder<>& ir, const Instruction& in, llvm::Value* address,
                        llvm::Value* value);

}  // namespace nybble::kernel
