#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "base/fork.h"
#include "kernel/code.h"
#include "kernel/interpreter.h"
#include "kernel/native.h"

namespace nybble::kernel {

// Kernel code with its two back ends. Equal code is one Kernel in the whole process, and so is
// compiled once.
class Kernel {
 public:
  static std::shared_ptr<Kernel> share(Code code);

  explicit Kernel(Code code) : code_(std::move(code)), interpreter_(code_) {}

  const Code& code() const { return code_; }
  const Interpreter& interpreter() const { return interpreter_; }
  // Null until compile() has finished.
  Entry native() const { return entry_.load(std::memory_order_acquire); }

  void compile();
  double estimated_compile_ns() const;

 private:
  Code code_;
  Interpreter interpreter_;
  ForkSafeMutex compiling_;
  std::unique_ptr<NativeCode> native_;
  std::atomic<Entry> entry_ = nullptr;
};

}  // namespace nybble::kernel
