#include "cli/programs/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "reader/module.h"

namespace nybble::cli {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

bool is_separator(std::string_view line) {
  constexpr std::string_view kSpace = " \t\r\n";
  line.remove_prefix(std::min(line.find_first_not_of(kSpace), line.size()));
  return line.substr(0, line.find_last_not_of(kSpace) + 1) == "// -----";
}

}  // namespace

std::string read_file(const std::string& path) {
  const File file(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
  if (!file) invalid("cannot open {}: {}", path, std::strerror(errno));
  std::string contents;
  std::array<char, 1 << 16> buffer;
  while (const size_t size = std::fread(buffer.data(), 1, buffer.size(), file.get())) {
    contents.append(buffer.data(), size);
  }
  if (std::ferror(file.get()) != 0) invalid("cannot read {}: {}", path, std::strerror(errno));
  return contents;
}

void write_file(const std::string& path, std::string_view contents) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0) {
    invalid("cannot write {}: {}", path, std::strerror(errno));
  }
}

std::vector<Source> split_programs(std::string_view file) {
  if (reader::is_bytecode(file)) return {{file}};
  std::vector<Source> programs;
  size_t start = 0;
  int first_line = 1;
  int line = 1;
  for (size_t at = 0; at < file.size(); ++line) {
    size_t end = at;
    while (end < file.size() && file[end] != '\n' && file[end] != '\r') ++end;
    end = std::min(end + (file.substr(end).starts_with("\r\n") ? 2 : 1), file.size());
    if (is_separator(file.substr(at, end - at))) {
      programs.push_back({file.substr(start, at - start), first_line});
      start = end;
      first_line = line + 1;
    }
    at = end;
  }
  programs.push_back({file.substr(start), first_line});
  return programs;
}

}  // namespace nybble::cli
