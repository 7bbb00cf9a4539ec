// NYBBLE_PROFILE: the time of every task that the process runs, as a table and as a trace that
// Perfetto opens.
#pragma once

#include <string>

namespace nybble::runtime {

// Writes profile.txt and trace.json to the folder when the process exits. The first call counts.
void start_profile(const std::string& folder);

}  // namespace nybble::runtime
