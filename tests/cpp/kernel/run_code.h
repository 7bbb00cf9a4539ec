#pragma once

#include <vector>

#include "kernel/interpreter/interpreter.h"
#include "kernel/native/native.h"
#include "kernel/quick/quick_code.h"

namespace nybble::kernel {

enum BackEnd : uint8_t { Interpreted, Quick, Native };

// Those that this processor can run.
inline std::vector<BackEnd> back_ends() {
  if (QuickCode::is_supported()) return {Interpreted, Quick, Native};
  return {Interpreted, Native};
}

inline void run_code(BackEnd back_end, const Code& code, std::byte* const* arguments, int64_t end) {
  if (back_end == Interpreted) Interpreter(code).run(arguments, 0, end);
  if (back_end == Quick) QuickCode(code).run(arguments, 0, end);
  if (back_end == Native) NativeCode(code).entry()(arguments, 0, end);
}

}  // namespace nybble::kernel
