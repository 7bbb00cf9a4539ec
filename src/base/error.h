#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace nybble {

// The numbers are PJRT's.
enum class ErrorCode : int {
  Cancelled = 1,
  Unknown = 2,
  InvalidArgument = 3,
  DeadlineExceeded = 4,
  NotFound = 5,
  AlreadyExists = 6,
  PermissionDenied = 7,
  ResourceExhausted = 8,
  FailedPrecondition = 9,
  Aborted = 10,
  OutOfRange = 11,
  Unimplemented = 12,
  Internal = 13,
  Unavailable = 14,
  DataLoss = 15,
  Unauthenticated = 16,
};

// Every failure is thrown as an Error and caught at the C boundary. Internal marks our own bugs.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::string_view format, const Args&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void invalid(fmt::string_view format, const Args&... args) {
  fail(ErrorCode::InvalidArgument, format, args...);
}

template <class... Args>
[[noreturn]] void unimplemented(fmt::string_view format, const Args&... args) {
  fail(ErrorCode::Unimplemented, format, args...);
}

template <class... Args>
[[noreturn]] void internal_error(fmt::string_view format, const Args&... args) {
  fail(ErrorCode::Internal, format, args...);
}

// Refuses bad input. Pass shapes and types as they are: they are formatted only on failure.
template <class... Args>
void require(bool condition, fmt::string_view format, const Args&... args) {
  if (!condition) invalid(format, args...);
}

}  // namespace nybble
