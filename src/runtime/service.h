#pragma once

#include <functional>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "ir/graph.h"

namespace nybble::runtime {

struct Launch;

// Runs one CustomCall, Collective, HostTransfer or DeviceId node, and returns its results. An
// operand that nothing reads later arrives with no other owner. `launch` may be null.
using Service =
    std::function<std::vector<Memory>(std::vector<Memory> operands, ThreadPool&, Launch* launch)>;

// Called when the program is compiled. The node outlives the service.
Service bind_service(const ir::Node& node);

}  // namespace nybble::runtime
