#pragma once

#include "abi/pjrt.h"
#include "runtime/event.h"

struct PJRT_Event {
  nybble::runtime::Event event;
};

namespace nybble::pjrt {

// For the host to destroy. An event that has succeeded costs no allocation.
PJRT_Event* to_handle(const runtime::Event& event = {});

}  // namespace nybble::pjrt
