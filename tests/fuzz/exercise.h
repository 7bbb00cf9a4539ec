#pragma once

#include <cstdint>
#include <string_view>

#include "base/function_ref.h"

namespace nybble::fuzz {

inline std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Bad input may be refused. Any other exception, and an Internal error, is a finding.
void allow_refusal(FunctionRef<void()> action);

// Compiles a program as the plugin does. One that is small enough then runs, between guard pages,
// on arguments that put indices out of range.
void exercise(std::string_view source, std::string_view compile_options = {});

}  // namespace nybble::fuzz
