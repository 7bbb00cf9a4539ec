// Runs a plugin's code where its crash, hang or chatter cannot harm the caller.
#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace nybble {

struct Outcome {
  enum Kind { Returned, Threw, Crashed };

  Kind kind;
  std::string text;  // The result, the error's message, or how the process ended.
};

constexpr int kDefaultSeconds = 60;

// In a child process. The caller must have no other thread.
Outcome run_isolated(FunctionRef<std::string()> work, int seconds = kDefaultSeconds);

// Names what the child is about to do, for the report of a crash.
void note_step(std::string_view step);

}  // namespace nybble
