#pragma once

#include <memory>

#include "kernel/code/code.h"

namespace nybble::kernel {

// Kernel code compiled by LLVM for this CPU. The machine code lives as long as this object.
class NativeCode {
 public:
  // Fails with PermissionDenied or Unavailable if no code at all can be had in this process.
  explicit NativeCode(const Code& code);
  ~NativeCode();

  Entry entry() const { return entry_; }

 private:
  class Pages;
  std::unique_ptr<Pages> pages_;
  Entry entry_ = nullptr;
};

}  // namespace nybble::kernel
