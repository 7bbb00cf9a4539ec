// What fmt::join does, without <fmt/format.h>, which is too slow to compile into every file.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace nybble {

// Each item, or what `project` makes of it, as fmt formats it.
template <class Range, class Project = std::identity>
std::string joined(const Range& items, std::string_view separator = ", ", Project project = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += fmt::format("{}{}", std::exchange(before, separator), project(item));
  }
  return text;
}

}  // namespace nybble
