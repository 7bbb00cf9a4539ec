#include "cli/own_plugin.h"

#include <string_view>

#include "base/error.h"
#include "base/os/binaries.h"
#include "cli/path.h"

namespace nybble::cli {

const ProgramCommands& program_commands() {
  const std::string path = library_path();
  void* entry = os::entry_point(os::open_library(path));
  const ProgramCommands* commands =
      entry != nullptr ? reinterpret_cast<decltype(&nybble_program_commands)>(entry)() : nullptr;
  if (commands == nullptr || std::string_view(commands->version) != NYBBLE_VERSION)
    fail(ErrorCode::FailedPrecondition, "{} is not the plugin of Nybble " NYBBLE_VERSION, path);
  return *commands;
}

}  // namespace nybble::cli
