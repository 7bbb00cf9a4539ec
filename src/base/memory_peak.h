#pragma once

namespace nybble {

// Lowers the peak that memory_usage() reports to what is in use now.
void reset_peak_memory_usage();

}  // namespace nybble
