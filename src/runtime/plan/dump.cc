#include "runtime/plan/dump.h"

#include <atomic>
#include <cctype>
#include <filesystem>
#include <fstream>

#include "base/error.h"

namespace nybble::runtime {

Dump::Dump(const std::string& folder, const std::string& program) {
  if (folder.empty()) return;
  constexpr size_t kMaxNameLength = 100;
  std::string name = program.substr(0, kMaxNameLength);
  for (char& letter : name) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '_';
  }
  static std::atomic<int> programs = 0;
  prefix_ = fmt::format("{}/{:04}.{}", folder, programs++, name);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  require(!error, "NYBBLE_DUMP: cannot create the folder {}: {}", folder, error.message());
}

void Dump::write(std::string_view stage, FunctionRef<std::string()> text) {
  if (prefix_.empty()) return;
  const std::string path = fmt::format("{}.{:02}.{}.txt", prefix_, stages_++, stage);
  std::ofstream file(path);
  require(static_cast<bool>(file << text() << std::flush), "NYBBLE_DUMP: cannot write {}", path);
}

}  // namespace nybble::runtime
