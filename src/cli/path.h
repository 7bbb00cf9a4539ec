#pragma once

#include <string>

namespace nybble::cli {

// Of the plugin, or the bridge, that was installed with this command.
std::string library_path(bool bridge = false);

}  // namespace nybble::cli
