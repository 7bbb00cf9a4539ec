#pragma once

#include "kernel/interpreter/steps.h"

namespace nybble::kernel {

// Runs kernel code at once, a vector at a time, with no compilation to wait for.
class Interpreter {
 public:
  explicit Interpreter(const Code& code);

  void run(std::byte* const* arguments, int64_t begin, int64_t end) const;

 private:
  std::vector<Step> steps_;
  int64_t frame_bytes_;
};

}  // namespace nybble::kernel
