// Where this code runs, and who else does.
#pragma once

#include <string>

namespace nybble::os {

// The same in two processes only if they reach each other over loopback. Empty if it is unknown.
std::string loopback_identity();
// The same in two processes that seem able to share memory.
std::string shared_memory_identity();
// The same in two processes of one machine that know each other's ids.
std::string process_ids_identity();

// Even if its parent has not yet waited for it. False if the system cannot tell.
bool has_process_ended(int id);

// That of the binary that this code is in, with links followed. Empty if it is unknown.
std::string own_folder();

}  // namespace nybble::os
