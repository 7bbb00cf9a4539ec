#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nybble::cli {

// "-" is standard input.
std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view contents);

struct Source {
  std::string_view text;
  int first_line = 1;
};

// The programs of a file. In text, a line of `// -----` separates them.
std::vector<Source> split_programs(std::string_view file);

}  // namespace nybble::cli
