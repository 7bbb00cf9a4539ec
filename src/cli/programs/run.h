#pragma once

#include <string>
#include <vector>

namespace nybble::cli {

struct RunOptions {
  std::string file;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string function;
};

// Goes on after a program or check that fails, and then returns 1.
int run(const RunOptions& options);

}  // namespace nybble::cli
