// Machine code that is written in one pass, in a hundredth of LLVM's time, and runs at about half
// the speed of LLVM's. It keeps the interpreter's frame, and calls its steps for the rare
// primitives.
#pragma once

#include "kernel/interpreter/steps.h"

namespace nybble::kernel {

class QuickCode {
 public:
  // On x86-64 with AVX2.
  static bool is_supported();

  explicit QuickCode(const Code& code);
  ~QuickCode();
  QuickCode(const QuickCode&) = delete;
  QuickCode& operator=(const QuickCode&) = delete;

  void run(std::byte* const* arguments, int64_t begin, int64_t end) const;
  // Roughly how much of its work, from 0 to 1, is left to the interpreter's steps.
  double interpreted_share() const { return interpreted_share_; }
  double scalar_share() const { return scalar_share_; }

 private:
  Steps steps_;
  void* pages_ = nullptr;
  int64_t size_ = 0;
  double scalar_share_ = 0;
  double interpreted_share_ = 0;
};

}  // namespace nybble::kernel
