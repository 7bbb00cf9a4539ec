#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>

namespace nybble {

// The fmt::formatter of a type that has a to_string().
template <class T>
struct FormatWithToString {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    const std::string text = to_string(value);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

}  // namespace nybble
