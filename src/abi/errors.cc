#include "abi/errors.h"

#include <memory>
#include <mutex>
#include <unordered_set>

#include "abi/handlers.h"
#include "base/os/fork.h"

namespace nybble::abi {
namespace {

struct OwnError : PJRT_Error {
  ErrorWithPayload error;
};

struct Registry {
  ForkSafeMutex mutex;
  std::unordered_set<const PJRT_Error*> errors;
};

// Never destroyed: a host's threads may outlive static destructors.
Registry& registry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

const ErrorWithPayload& content(const PJRT_Error* error) {
  return static_cast<const OwnError*>(error)->error;
}

PJRT_Error* out_of_memory();

void destroy(PJRT_Error* error) {
  if (error == out_of_memory()) return;
  const std::lock_guard lock(registry().mutex);
  registry().errors.erase(error);
  delete static_cast<OwnError*>(error);
}

void get_message(const PJRT_Error* error, const char** text, size_t* size) {
  *text = error == nullptr ? "" : content(error).what();
  *size = std::string_view(*text).size();
}

PJRT_Error_Code get_code(const PJRT_Error* error) {
  return error == nullptr ? PJRT_Error_Code_OK : PJRT_Error_Code(content(error).code());
}

void visit_payload(const PJRT_Error* error, PJRT_Error_PayloadVisitor visit, void* user_arg) {
  if (error == nullptr) return;
  for (const auto& [key, value] : content(error).payload()) {
    visit(key.data(), key.size(), value.data(), value.size(), user_arg);
  }
}

constexpr auto kVtable = sized(PJRT_Error_FunctionTable{.instance_size = sizeof(OwnError),
                                                        .destroy = destroy,
                                                        .message = get_message,
                                                        .get_code = get_code,
                                                        .for_each_payload = visit_payload});

// Made ahead of need, because reporting it must not allocate.
PJRT_Error* const kOutOfMemory =
    new OwnError{{&kVtable}, {PJRT_Error_Code_RESOURCE_EXHAUSTED, "out of memory"}};

PJRT_Error* out_of_memory() { return kOutOfMemory; }

PJRT_Error* create(PJRT_Error_Code code, std::string_view message,
                   const Payload& payload = {}) noexcept try {
  std::unique_ptr<OwnError> error(new OwnError{{&kVtable}, {code, std::string(message), payload}});
  const std::lock_guard lock(registry().mutex);
  registry().errors.insert(error.get());
  return error.release();
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
}

// Hosts abort on a code that they do not know.
ErrorCode known_code(PJRT_Error_Code code) {
  const bool known = code > PJRT_Error_Code_OK && code <= PJRT_Error_Code_UNAUTHENTICATED;
  return known ? ErrorCode(code) : ErrorCode::Unknown;
}

}  // namespace

ErrorWithPayload::ErrorWithPayload(PJRT_Error_Code code, const std::string& message,
                                   Payload payload)
    : Error(known_code(code), message), payload_(std::move(payload)) {}

PJRT_Error* to_pjrt(const std::exception_ptr& error) noexcept {
  if (!error) return nullptr;
  try {
    std::rethrow_exception(error);
  } catch (const ErrorWithPayload& foreign) {
    return create(PJRT_Error_Code(foreign.code()), foreign.what(), foreign.payload());
  } catch (const Error& ours) {
    return create(PJRT_Error_Code(ours.code()), ours.what());
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  } catch (const std::exception& other) {
    return create(PJRT_Error_Code_INTERNAL, other.what());
  } catch (...) {
    return create(PJRT_Error_Code_UNKNOWN, "an exception of an unknown type");
  }
}

std::exception_ptr to_exception(PJRT_Error_Code code, const char* message, size_t message_size,
                                Payload payload) {
  if (code == PJRT_Error_Code_OK) return nullptr;
  const std::string text(message == nullptr ? "" : std::string_view(message, message_size));
  return std::make_exception_ptr(ErrorWithPayload(code, text, std::move(payload)));
}

PJRT_Error* make_error(PJRT_Error_Code code, const char* message, size_t message_size) noexcept {
  return create(code, message == nullptr ? "" : std::string_view(message, message_size));
}

void throw_own_error(PJRT_Error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<PJRT_Error, void (*)(PJRT_Error*)> owner(error, destroy);
  throw ErrorWithPayload(content(error));
}

bool is_own_error(const PJRT_Error* error) {
  const std::lock_guard lock(registry().mutex);
  return error == kOutOfMemory || registry().errors.contains(error);
}

void add_error_functions(Handlers& handlers) {
  handlers.add([](PJRT_Error_Destroy_Args& args) { destroy(args.error); });
  handlers.add([](PJRT_Error_Message_Args& args) {
    get_message(args.error, &args.message, &args.message_size);
  });
  handlers.add([](PJRT_Error_GetCode_Args& args) { args.code = get_code(args.error); });
  handlers.add([](PJRT_Error_ForEachPayload_Args& args) {
    visit_payload(args.error, args.visitor, args.user_arg);
  });
}

}  // namespace nybble::abi
