#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace nybble::runtime {

// Writes the stages of one program to numbered files, if a folder is set.
class Dump {
 public:
  Dump(const std::string& folder, const std::string& program);

  void write(std::string_view stage, FunctionRef<std::string()> text);

 private:
  std::string prefix_;
  int stages_ = 0;
};

}  // namespace nybble::runtime
