#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernel/code/code.h"

namespace nybble::kernel {

// Runs kernel code at once, a vector at a time, with no compilation to wait for.
class Interpreter {
 public:
  explicit Interpreter(const Code& code);
  ~Interpreter();

  void run(std::byte* const* arguments, int64_t begin, int64_t end) const;

 private:
  struct Program;
  std::unique_ptr<const Program> program_;
};

}  // namespace nybble::kernel
