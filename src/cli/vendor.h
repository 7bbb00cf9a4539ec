// `inspect` and `check`, which look at anybody's plugin.
#pragma once

#include <string>

namespace nybble::cli {

struct PluginOptions {
  std::string library;
  bool json = false;
  int timeout = 60;  // Seconds, for each scenario with the plugin.
};

int inspect_plugin(const PluginOptions& options);
// Returns 1 if the plugin breaks a convention.
int check_plugin(const PluginOptions& options);

}  // namespace nybble::cli
