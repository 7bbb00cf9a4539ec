#include <cerrno>
#include <cstdio>
#include <cstring>

#include "bridge/parts.h"
#include "bridge/target.h"

namespace nybble::bridge {
namespace {

std::FILE* log_file = nullptr;

// PJRT_Client_Create size=88->72 13.2us error="..."
void log_call(Struct function, size_t struct_size, PJRT_Error* error, int64_t nanoseconds) try {
  std::string line = fmt::format("{} size={}", abi::info(function).name, struct_size);
  const size_t targets = target().dialect(function).struct_size();
  if (!target().has(function)) {
    line += " absent";
  } else if (targets != struct_size && !target().is_newer_than_known()) {
    line += fmt::format("->{}", targets);
  }
  line += fmt::format(" {:.1f}us", static_cast<double>(nanoseconds) / 1000);
  if (error != nullptr) {
    PJRT_Error_Message_Args message{.error = error};
    abi::call_handler(message);
    line += fmt::format(" error={:?}", std::string_view(message.message, message.message_size));
  }
  line += '\n';
  std::fputs(line.c_str(), log_file);
  std::fflush(log_file);  // The next call may be the one that crashes.
} catch (const std::exception& failure) {
  std::fprintf(log_file, "cannot log a call: %s\n", failure.what());
}

}  // namespace

void add_trace(abi::Offer& offer, const std::string& destination) {
  log_file = destination == "1" ? stderr : std::fopen(destination.c_str(), "ae");
  require(log_file != nullptr, "NYBBLE_BRIDGE_TRACE: cannot open {}: {}", destination,
          std::strerror(errno));
  offer.observer = log_call;
}

}  // namespace nybble::bridge
