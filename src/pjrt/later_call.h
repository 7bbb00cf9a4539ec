// Calls whose results are promised at once, and filled in when the program has run.
#pragma once

#include <vector>

#include "pjrt/call.h"
#include "runtime/buffer.h"

namespace nybble::pjrt {

// Both set `results`, and give the event of the call's end.
runtime::Event run_later(Call call, const Compiled& compiled,
                         std::vector<runtime::Contents>& results);
runtime::Event fail_cancelled(Call call, std::vector<runtime::Contents>& results);

}  // namespace nybble::pjrt
