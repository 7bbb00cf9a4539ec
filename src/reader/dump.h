#pragma once

#include <cstdint>
#include <string>

#include "reader/module.h"

namespace nybble::reader {

struct DumpOptions {
  int64_t element_limit = 64;  // Larger constants are left out.
  bool locations = false;
};

// MLIR's generic form, with the names of reader/normalize.h and without attributes that only state
// their default. A program gives the same text however it was stored, and parse_module() reads it.
std::string dump(const Module& module, const DumpOptions& options);

}  // namespace nybble::reader
