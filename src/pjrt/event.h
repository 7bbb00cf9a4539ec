#pragma once

#include "abi/pjrt.h"
#include "base/function_ref.h"
#include "runtime/event.h"

struct PJRT_Event {
  nybble::runtime::Event event;
};

namespace nybble::pjrt {

// For the host to destroy. An event that has succeeded costs no allocation.
PJRT_Event* to_handle(const runtime::Event& event = {});
// The same for work that goes on to use the host's memory. If this fails, none has started.
PJRT_Event* start_with_handle(FunctionRef<runtime::Event()> start_work);
void destroy_handle(PJRT_Event* handle);

}  // namespace nybble::pjrt
