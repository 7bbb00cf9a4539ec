#pragma once

#include <memory>
#include <string>

#include "kernel/code/code.h"

namespace nybble::kernel {

// Kernel code compiled by LLVM for this CPU. The machine code lives as long as this object.
class NativeCode {
 public:
  // Fails with PermissionDenied or Unavailable if no code at all can be had in this process.
  explicit NativeCode(const Code& code);
  // From the object() of another, which this build made for this processor.
  explicit NativeCode(std::string object);
  ~NativeCode();

  Entry entry() const { return entry_; }
  const std::string& object() const { return object_; }

 private:
  class Pages;

  void link();

  std::string object_;
  std::unique_ptr<Pages> pages_;
  Entry entry_ = nullptr;
};

}  // namespace nybble::kernel
