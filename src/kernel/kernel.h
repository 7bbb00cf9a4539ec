#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <string_view>

#include "base/error.h"
#include "base/os/fork.h"
#include "kernel/code/code.h"
#include "kernel/interpreter/interpreter.h"
#include "kernel/native/native.h"
#include "kernel/quick/quick_code.h"

namespace nybble::kernel {

// Kernel code with its back ends. Equal code is one Kernel in the whole process, and so is
// compiled once.
class Kernel {
 public:
  static std::shared_ptr<Kernel> share(Code code);

  explicit Kernel(Code code);
  ~Kernel() {
    delete quick_;
    delete native_;
  }

  const Code& code() const { return code_; }
  const Interpreter& interpreter() const { return interpreter_; }
  // Null until compile_quickly() has succeeded.
  const QuickCode* quick() const { return quick_.load(std::memory_order_acquire); }
  // Null until compile() has succeeded.
  Entry native() const {
    const NativeCode* code = native_.load(std::memory_order_acquire);
    return code != nullptr ? code->entry() : nullptr;
  }

  // If LLVM or the system refuses, the kernel stays with the interpreter.
  void compile();
  void compile_quickly();
  // For a thread of low priority. Nobody waits for it: a compile() meanwhile does the work again.
  void compile_aside();
  // Takes the object() that equal code had, with this build and this processor.
  void adopt(std::string_view object);
  // Empty while it has no native code.
  std::string_view object() const;
  // False once it has native code, and after a failure that another attempt would only repeat.
  bool can_compile() const;
  double estimated_compile_ns() const { return estimated_compile_ns_; }

 private:
  using Clock = std::chrono::steady_clock;

  template <class Made, class Source>
  void generate(std::atomic<const Made*>& place, const Source& source);
  void put_off(ErrorCode cause, const char* reason);

  Code code_;
  Interpreter interpreter_;
  double estimated_compile_ns_;
  ForkSafeMutex compiling_;
  std::atomic<bool> is_compiling_aside_ = false;
  std::atomic<const QuickCode*> quick_ = nullptr;    // Owned.
  std::atomic<const NativeCode*> native_ = nullptr;  // Owned.
  std::atomic<Clock::time_point> next_attempt_;
  std::atomic<Clock::duration> pause_{std::chrono::seconds(1)};
};

}  // namespace nybble::kernel
