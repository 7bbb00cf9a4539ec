#pragma once

#include <string>

#include "base/timeline.h"

namespace nybble::pjrt {

// As the XSpace protocol buffer that XLA's profiler reads: one plane, which the host merges with
// that of its own threads.
std::string to_xspace(const Timeline& timeline);

}  // namespace nybble::pjrt
