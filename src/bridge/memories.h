// Hosts cannot work without memory spaces, and from 0.105 on they look inside the handles. Where
// the target has none, or has opaque ones, the host gets stand-ins.
#pragma once

#include "bridge/target.h"

namespace nybble::bridge {

void add_memory_functions(abi::Handlers& handlers);

// Call these just after a client is created, and just before it is destroyed.
void adopt_memories(PJRT_Client* client);
void forget_memories(PJRT_Client* client);

// Says in the target's terms where a new buffer goes, for the length of a call.
class Placement {
 public:
  // `device` is null for a function that takes only a memory.
  Placement(Struct function, PJRT_Memory*& memory, PJRT_Device** device = nullptr);

 private:
  Replacement<PJRT_Memory*> memory_;
  std::optional<Replacement<PJRT_Device*>> device_;
};

}  // namespace nybble::bridge
