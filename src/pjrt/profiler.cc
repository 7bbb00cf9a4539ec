// The profiler extension, through which jax.profiler.trace hears of our tasks. Hosts leave the
// sizes of its structs unset, and they have had one layout.
#include <optional>

#include "abi/values.h"
#include "pjrt/functions.h"
#include "pjrt/xspace.h"

namespace nybble::pjrt {
namespace {

struct Profiler {
  std::optional<Recording> recording;
  std::string collected;
};

// Only memory can run out, so there is one error, which needs none.
struct Failure {
  std::string_view message;
  ErrorCode code;
};
constexpr Failure kNoMemory{"the profiler ran out of memory", ErrorCode::ResourceExhausted};

struct ErrorArgs {
  size_t struct_size;
  void* unused;
  const Failure* error;
};
struct MessageArgs : ErrorArgs {
  const char* message;
  size_t message_size;
};
struct CodeArgs : ErrorArgs {
  int code;
};
struct CreateArgs {
  size_t struct_size;
  const char* options;
  size_t options_size;
  Profiler* profiler;
};
struct ProfilerArgs {
  size_t struct_size;
  Profiler* profiler;
};
struct CollectArgs : ProfilerArgs {
  char* buffer;
  size_t size;
};

struct Api {
  size_t struct_size;
  void* unused;
  void (*destroy_error)(ErrorArgs*);
  void (*error_message)(MessageArgs*);
  const Failure* (*error_code)(CodeArgs*);
  const Failure* (*create)(CreateArgs*);
  const Failure* (*destroy)(ProfilerArgs*);
  const Failure* (*start)(ProfilerArgs*);
  const Failure* (*stop)(ProfilerArgs*);
  const Failure* (*collect)(CollectArgs*);
};

struct Extension {
  PJRT_Extension_Base base;
  const Api* api;
  int64_t unused;
};

void error_code(CodeArgs& args) { args.code = static_cast<int>(args.error->code); }
void create(CreateArgs& args) { args.profiler = new Profiler; }
void destroy(ProfilerArgs& args) { delete args.profiler; }
void start(ProfilerArgs& args) { args.profiler->recording.emplace(); }

void stop(ProfilerArgs& args) {
  Profiler& profiler = *args.profiler;
  if (profiler.recording) profiler.collected = to_xspace(profiler.recording->stop());
  profiler.recording.reset();
}

// The interface has a host call again with room for the bytes, but XLA reads ours at once.
void collect(CollectArgs& args) {
  std::string& bytes = args.profiler->collected;
  if (args.buffer == nullptr) args.buffer = bytes.data();
  if (args.buffer != bytes.data()) bytes.copy(args.buffer, bytes.size());
  args.size = bytes.size();
}

template <auto Handler, class Args>
const Failure* guarded(Args* args) noexcept try {
  Handler(*args);
  return nullptr;
} catch (...) {
  return &kNoMemory;
}

}  // namespace

PJRT_Extension_Base* profiler_extension(PJRT_Extension_Base* next) {
  static constexpr Api kApi{
      sizeof(Api),
      nullptr,
      [](ErrorArgs* /*args*/) {},
      [](MessageArgs* args) { abi::lend(args->error->message, args->message, args->message_size); },
      guarded<error_code>,
      guarded<create>,
      guarded<destroy>,
      guarded<start>,
      guarded<stop>,
      guarded<collect>};
  static Extension extension{{sizeof(Extension), PJRT_Extension_Type_Profiler, next}, &kApi};
  return &extension.base;
}

}  // namespace nybble::pjrt
