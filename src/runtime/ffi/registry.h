// The handlers and types that hosts have registered, for the whole process.
#pragma once

#include <array>
#include <string>

#include "runtime/ffi/abi.h"

namespace nybble::runtime::ffi {

// One for each Stage. All but the last may be null.
using Handlers = std::array<Handler*, 4>;
using Deleter = void(void* object);

// Programs that are already compiled keep the handler that they found.
void register_handler(const std::string& target, Stage stage, Handler* handler);
Handlers find_handlers(const std::string& target);

// Functions from before the typed FFI, whose signature the program gives.
void register_untyped(const std::string& target, void* function);
void* find_untyped(const std::string& target);

// Returns the type's id, which is chosen here if `id` is 0.
int64_t register_type(const std::string& name, int64_t id, Deleter* deleter);
// Null if there is none.
Deleter* find_deleter(int64_t id);

}  // namespace nybble::runtime::ffi
