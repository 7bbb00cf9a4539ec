// The side that faces the host: one function table that serves hosts of every version, by telling
// their structs apart on each call and handing the newest layouts to the handlers.
// A library has one front, because C function pointers carry no state.
#pragma once

#include <exception>
#include <optional>

#include "abi/errors.h"
#include "abi/handlers.h"
#include "abi/history.h"
#include "abi/translate.h"

namespace nybble::abi {

struct Offer {
  Handlers handlers;
  PJRT_Extension_Base* extensions = nullptr;
  // Present exactly this revision's version and table.
  std::optional<Revision> pinned;
  // Otherwise the newest table goes out under this version,
  int minor = PJRT_API_MINOR;
  // followed by these functions of later versions, which the host calls directly.
  std::vector<Entry> later_functions;
  // Why the library cannot work. Plugin_Initialize and Client_Create report it.
  std::exception_ptr failure;
  // Told of each call that has returned, with the size of the host's struct.
  void (*observer)(Struct function, size_t struct_size, PJRT_Error* error,
                   int64_t nanoseconds) = nullptr;
};

// What NYBBLE_PJRT_API asks for.
std::optional<Revision> requested_revision();

// Call once.
const PJRT_Api* open_front(Offer offer);

// The revision that the front presents, if it is pinned to one.
std::optional<Revision> pinned_revision();
// True once the host has shown that it is older than PJRT 0.`minor`. Only its struct sizes tell,
// so this is exact for few versions.
bool host_is_older_than(int minor);
// The pinned revision, or else the newest that the host may be.
Revision presumed_host();

// For a chain that depends on what the host turns out to be. The old one must stay valid.
void replace_extensions(PJRT_Extension_Base* chain);

// Calls one of the front's handlers.
PJRT_Error* call_handler(Struct function, void* newest_args);
template <class Args>
PJRT_Error* call_handler(Args& args) {
  args = sized(args);
  return call_handler(kStructOf<Args>, &args);
}

// The C entry point for a handler in an extension: guarded<f, PJRT_..._Args>.
template <auto Handler, class Args>
PJRT_Error* guarded(Args* args) noexcept try {
  const size_t least = info(kStructOf<Args>).size;
  if (args->struct_size < least) refuse_short_struct(kStructOf<Args>, args->struct_size, least);
  Handler(*args);
  return nullptr;
} catch (...) {
  return to_pjrt(std::current_exception());
}

}  // namespace nybble::abi
