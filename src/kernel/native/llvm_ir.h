#pragma once

#include "kernel/code/code.h"
#include "kernel/native/processor.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace nybble::kernel {

// Functions that machine code calls by name, so that it holds no address:
// void (int64_t lane_function, double* a, const double* b, int64_t lanes), which leaves its results
// in a, and int64_t (const CallOut*, int64_t).
constexpr char kCallLanes[] = "call_lanes";
constexpr char kCallOut[] = "call_out";

// Adds the kernel to a module, in SSA form and ready for code generation with no further passes.
llvm::Function* emit_llvm_ir(const Code& code, llvm::Module& module, const char* name,
                             const Processor& processor);

}  // namespace nybble::kernel
