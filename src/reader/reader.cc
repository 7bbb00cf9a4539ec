#include "reader/reader.h"

#include "reader/import/entry.h"
#include "reader/module.h"

namespace nybble::reader {

ir::Program read_program(std::string_view source, const ir::Grid& grid,
                         const spmd::ShardingHost* host) {
  const std::unique_ptr<Module> module = parse_module(source);
  return import_program(*module, entry_function(*module), {.grid = grid, .host = host});
}

}  // namespace nybble::reader
