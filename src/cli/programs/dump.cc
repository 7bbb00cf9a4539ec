#include "cli/programs/dump.h"

#include "cli/programs/files.h"
#include "reader/dump.h"
#include "reader/import/entry.h"
#include "runtime/executable.h"

namespace nybble::cli {
namespace {

std::string program_text(const reader::Module& module, const DumpOptions& options) {
  if (options.optimized) {
    const ir::Program program = import_program(module, entry_function(module), {});
    return runtime::Executable(program.main, Settings::from_environment()).to_text();
  }
  reader::DumpOptions style{.locations = options.locations};
  if (options.all_elements) style.element_limit = kMaxElements;
  const std::string heading =
      module.producer.empty() ? "" : "// Written by " + reader::quoted(module.producer) + "\n";
  return heading + reader::dump(module, style);
}

}  // namespace

int dump(const DumpOptions& options) {
  const std::string file = read_file(options.file);
  try {
    for (const Source& source : split_programs(file)) {
      const auto module = reader::parse_module(source.text, source.first_line);
      fmt::print("{}{}", source.first_line > 1 ? "\n// -----\n\n" : "",
                 program_text(*module, options));
    }
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", options.file, error.what());
  }
  return 0;
}

}  // namespace nybble::cli
