#include "cli/path.h"

#include <filesystem>

#include "base/error.h"

namespace nybble::cli {

std::string library_path(bool bridge) {
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const auto path = prefix / "lib" / (bridge ? "libpjrt_nybble_bridge.so" : "libpjrt_nybble.so");
  if (!std::filesystem::exists(path)) fail(ErrorCode::NotFound, "{} is missing", path.string());
  return path.string();
}

}  // namespace nybble::cli
