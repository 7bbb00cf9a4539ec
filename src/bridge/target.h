// The plugin behind the bridge, called with the newest structs.
#pragma once

#include <optional>

#include "abi/errors.h"
#include "abi/handlers.h"
#include "abi/library.h"
#include "abi/translate.h"

namespace nybble::bridge {

using abi::Struct;

class Target : public abi::Library {
 public:
  Target(const PJRT_Api* api, std::optional<abi::Revision> pinned);

  // The version that the host is told.
  int presented_minor() const { return presented_minor_; }
  // Whether the host is told of something that came with a version after the target's.
  bool lacks_presented(int since) const { return minor() < since && since <= presented_minor_; }

  const abi::Dialect& dialect(Struct which) const { return dialects_[abi::index(which)]; }

  // The target sees exactly its own layout. A field that it lacks is an error if the host set it.
  PJRT_Error* call(Struct function, void* newest) const;
  // The same for a nested struct. Returns `newest` itself where that will do, and else `scratch`.
  void* translate(Struct which, void* newest, abi::Scratch& scratch) const;

  // A target's error, as the host may hold it.
  PJRT_Error* for_host(PJRT_Error* error) const;
  // Frees one of the target's errors, and returns what it said.
  abi::ErrorWithPayload take(PJRT_Error* error) const;

 private:
  int presented_minor_;
  bool passes_extension_chains_;
  std::array<abi::Dialect, std::size(abi::kStructs)> dialects_;
  // Of each struct's absent fields, those that a host would miss.
  std::array<std::vector<abi::Field>, std::size(abi::kStructs)> lost_fields_;
};

void set_target(const Target* target);
const Target& target();

// Passes a host's call on.
PJRT_Error* forward(Struct function, void* args);
template <class Args>
PJRT_Error* forward(Args& args) {
  return forward(abi::kStructOf<Args>, &args);
}

// A call of the bridge's own. Returns the arguments with the results, or throws.
template <class Args>
Args ask(Args args) {
  args = abi::sized(args);
  if (PJRT_Error* error = target().call(abi::kStructOf<Args>, &args)) throw target().take(error);
  return args;
}

// Passes a host's call on, and is false if the target lacks the function or calls it
// unimplemented. Throws its other errors.
bool try_forward(Struct function, void* args);
template <class Args>
bool try_forward(Args& args) {
  return try_forward(abi::kStructOf<Args>, &args);
}

// Gives a field of the host's struct another value for the length of a call.
template <class T>
class Replacement {
 public:
  explicit Replacement(T& field) : field_(field), saved_(field) {}
  Replacement(T& field, std::type_identity_t<T> value) : Replacement(field) { field = value; }
  Replacement(const Replacement&) = delete;
  ~Replacement() { field_ = saved_; }

 private:
  T& field_;
  T saved_;
};

}  // namespace nybble::bridge
