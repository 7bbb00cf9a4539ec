#pragma once

#include "cli/programs/commands.h"

namespace nybble::cli {

// Loads the plugin that was installed with this command.
const ProgramCommands& program_commands();

}  // namespace nybble::cli
