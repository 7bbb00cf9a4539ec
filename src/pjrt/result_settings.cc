#include "pjrt/result_settings.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::pjrt {

std::string result_settings(const Settings& settings) {
  return fmt::format("eight_bit_activations={:d} optimize={:d} fold={:d}",
                     settings.eight_bit_activations, settings.optimize, settings.fold);
}

Settings with_result_settings(Settings settings, std::string_view text) {
  const std::string known = " " + result_settings(settings);
  while (!text.empty()) {
    const std::string_view item = text.substr(0, text.find(' '));
    const std::string_view name = item.substr(0, item.find('='));
    if (name == item || known.find(fmt::format(" {}=", name)) == std::string::npos) {
      unimplemented("this release cannot compile a program under the setting {}", item);
    }
    settings.set(name, item.substr(name.size() + 1));
    text.remove_prefix(std::min(text.size(), item.size() + 1));
  }
  return settings;
}

std::string platform_version(const Settings& settings) {
  const std::string text = result_settings(settings);
  return "Nybble " NYBBLE_VERSION + (text == result_settings({}) ? "" : " (" + text + ")");
}

std::string result_settings_in(std::string_view version) {
  const size_t open = version.find('(');
  if (open == std::string_view::npos) return result_settings({});
  return std::string(version.substr(open + 1, version.find(')', open) - open - 1));
}

}  // namespace nybble::pjrt
