// The subcommands that need the compiler. They are linked into the plugin, and the command calls
// them there, so that an installation holds LLVM once.
#pragma once

#include "cli/programs/dump.h"
#include "cli/programs/run.h"

namespace nybble::cli {

struct ProgramCommands {
  const char* version;  // The rest may differ between versions.
  int (*run)(const RunOptions&);
  int (*dump)(const DumpOptions&);
};

// The plugin exports no symbol but PJRT's, so this is its ELF entry point instead.
extern "C" const ProgramCommands* nybble_program_commands();

}  // namespace nybble::cli
