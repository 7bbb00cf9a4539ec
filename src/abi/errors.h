// Exceptions on our side of the C boundary, PJRT_Error on the other.
#pragma once

#include <exception>
#include <string>
#include <utility>
#include <vector>

#include "abi/pjrt.h"
#include "base/error.h"

namespace nybble::abi {

class Handlers;

using Payload = std::vector<std::pair<std::string, std::string>>;

// An error that came from a host or another plugin, with the data attached to it.
class ErrorWithPayload : public Error {
 public:
  ErrorWithPayload(PJRT_Error_Code code, const std::string& message, Payload payload = {});
  const Payload& payload() const { return payload_; }

 private:
  Payload payload_;
};

// Null for no error. The host owns the result.
PJRT_Error* to_pjrt(const std::exception_ptr& error) noexcept;
// Null for PJRT_Error_Code_OK.
std::exception_ptr to_exception(PJRT_Error_Code code, const char* message, size_t message_size,
                                Payload payload = {});

// The PJRT_CallbackError that we give to a host's callbacks.
PJRT_Error* make_error(PJRT_Error_Code code, const char* message, size_t message_size) noexcept;
// Frees and throws an error that to_pjrt() or make_error() made. Does nothing for null.
void throw_own_error(PJRT_Error* error);
// Whether this library made the error, which it does not read.
bool is_own_error(const PJRT_Error* error);

// Error_Destroy, _Message, _GetCode and _ForEachPayload, for our own errors.
void add_error_functions(Handlers& handlers);

}  // namespace nybble::abi
