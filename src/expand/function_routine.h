#pragma once

#include <functional>

#include "ir/routine.h"

namespace nybble::expand {

// A routine that is one function. `text` names it and every parameter that it has captured.
inline std::shared_ptr<const ir::Routine> function_routine(
    std::string text, double flops, std::function<void(const ir::RoutineCall&)> function) {
  struct Function final : ir::Routine {
    std::string text;
    double flop_count = 0;
    std::function<void(const ir::RoutineCall&)> function;

    std::string describe() const override { return text; }
    void run(const ir::RoutineCall& call) const override { function(call); }
    double flops() const override { return flop_count; }
  };
  const auto routine = std::make_shared<Function>();
  routine->text = std::move(text);
  routine->flop_count = flops;
  routine->function = std::move(function);
  return routine;
}

}  // namespace nybble::expand
