// The bridge passes every call on as it is, except for those that these take over.
#pragma once

#include <string>

#include "abi/front.h"

namespace nybble::bridge {

// Calls that nest other structs, name element types or place buffers.
void add_requests(abi::Handlers& handlers);
// Errors, and the functions that one side gives the other to call.
void add_callbacks(abi::Handlers& handlers);
// Later targets use a key-value store only if it can also look without waiting. Gives the store
// of an older host that function.
void supply_try_get(PJRT_Client_Create_Args& args);
// What hosts abort without, where the target lacks it and a true answer can be worked out.
void add_supplied_answers(abi::Handlers& handlers);

// Copies of those of the target's extensions whose layouts agree with the host's.
PJRT_Extension_Base* shared_extensions(abi::Revision host);
// Chooses them again if the host has just shown that it is older than was presumed.
void review_extensions();

// Logs each call to a file, or to standard error for "1".
void add_trace(abi::Offer& offer, const std::string& destination);

}  // namespace nybble::bridge
