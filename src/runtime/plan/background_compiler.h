// Compiles kernels on threads of its own, while their programs go on in the interpreter. The
// threads give way to those that compute, and end when nothing is left.
#pragma once

#include <memory>
#include <span>

#include "kernel/kernel.h"

namespace nybble::runtime {

struct CompileRequest {
  std::weak_ptr<kernel::Kernel> kernel;  // One that dies meanwhile is not compiled.
  double profit;                         // The highest goes first.
};

// `threads` is how many the program may compute on. False if the system grants no thread.
bool compile_in_background(std::span<const CompileRequest> requests, int threads);

// Returns when every request has been served.
void wait_for_background_compiler();

// While one lives, requests are only queued. Making one waits for the kernels that are under way.
class BackgroundCompilerPause {
 public:
  BackgroundCompilerPause();
  ~BackgroundCompilerPause();
  BackgroundCompilerPause(const BackgroundCompilerPause&) = delete;
  BackgroundCompilerPause& operator=(const BackgroundCompilerPause&) = delete;
};

}  // namespace nybble::runtime
