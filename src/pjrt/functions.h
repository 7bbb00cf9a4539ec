// Each file of this folder implements one family of PJRT's functions.
#pragma once

#include "abi/handlers.h"

namespace nybble::pjrt {

void add_async_transfer_functions(abi::Handlers& handlers);
void add_buffer_creation_functions(abi::Handlers& handlers);
void add_buffer_functions(abi::Handlers& handlers);
void add_client_functions(abi::Handlers& handlers);
void add_compile_functions(abi::Handlers& handlers);
void add_device_functions(abi::Handlers& handlers);
void add_event_functions(abi::Handlers& handlers);
void add_executable_functions(abi::Handlers& handlers);
void add_execute_functions(abi::Handlers& handlers);
void add_stream_functions(abi::Handlers& handlers);
void add_topology_functions(abi::Handlers& handlers);

// An extension goes in front of the chain `next`.
PJRT_Extension_Base* cross_host_extension(PJRT_Extension_Base* next);
PJRT_Extension_Base* ffi_extension(PJRT_Extension_Base* next);
PJRT_Extension_Base* layouts_extension(PJRT_Extension_Base* next);
PJRT_Extension_Base* profiler_extension(PJRT_Extension_Base* next);

}  // namespace nybble::pjrt
