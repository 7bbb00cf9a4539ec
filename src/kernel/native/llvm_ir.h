#pragma once

#include "kernel/code/code.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace nybble::kernel {

// Adds the kernel to a module, in SSA form and ready for code generation with no further passes.
llvm::Function* emit_llvm_ir(const Code& code, llvm::Module& module, const char* name);

}  // namespace nybble::kernel
