#include "cli/programs/commands.h"

namespace nybble::cli {

const ProgramCommands* nybble_program_commands() {
  static constexpr ProgramCommands kCommands{.version = NYBBLE_VERSION, .run = run, .dump = dump};
  return &kCommands;
}

}  // namespace nybble::cli
