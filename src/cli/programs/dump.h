#pragma once

#include <string>

namespace nybble::cli {

struct DumpOptions {
  std::string file;
  bool all_elements = false;
  bool locations = false;
  bool optimized = false;
};

int dump(const DumpOptions& options);

}  // namespace nybble::cli
