#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "base/settings.h"
#include "ir/graph.h"

namespace nybble::opt {

using PassObserver = FunctionRef<void(std::string_view pass, const ir::Graph& result)>;

// Optimises a graph, and lowers it to what the runtime schedules: no Dot, Convolution or Sort is
// left, and only aliases, control flow and opaque ops see complex types.
ir::Region run_pipeline(ir::Region graph, const Settings& settings, PassObserver observe);

}  // namespace nybble::opt
