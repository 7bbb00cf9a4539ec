#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/os/fork.h"
#include "kernel/code/code.h"
#include "kernel/interpreter/interpreter.h"
#include "kernel/native/native.h"

namespace nybble::kernel {

// Kernel code with its two back ends. Equal code is one Kernel in the whole process, and so is
// compiled once.
class Kernel {
 public:
  static std::shared_ptr<Kernel> share(Code code);

  explicit Kernel(Code code);

  const Code& code() const { return code_; }
  const Interpreter& interpreter() const { return interpreter_; }
  // Null until compile() has succeeded.
  Entry native() const { return entry_.load(std::memory_order_acquire); }

  // If LLVM or the system refuses, the kernel stays with the interpreter.
  void compile();
  // For a thread of low priority. Nobody waits for it: a compile() meanwhile does the work again.
  void compile_aside();
  // False once it has native code, and after a failure that another attempt would only repeat.
  bool can_compile() const;
  double estimated_compile_ns() const { return estimated_compile_ns_; }

 private:
  using Clock = std::chrono::steady_clock;

  void generate();
  void put_off(ErrorCode cause, const char* reason);

  Code code_;
  Interpreter interpreter_;
  double estimated_compile_ns_;
  ForkSafeMutex compiling_;
  std::atomic<bool> is_compiling_aside_ = false;
  std::unique_ptr<NativeCode> native_;
  std::atomic<Entry> entry_ = nullptr;
  std::atomic<Clock::time_point> next_attempt_;
  std::atomic<Clock::duration> pause_{std::chrono::seconds(1)};
};

}  // namespace nybble::kernel
