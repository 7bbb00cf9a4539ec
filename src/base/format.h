#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <string>

namespace nybble {

// The fmt::formatter of a type whose text a function gives.
template <class T, std::string (*kText)(const T&)>
struct FormatWith {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    const std::string text = kText(value);
    return std::copy(text.begin(), text.end(), context.out());
  }
};

template <class T>
std::string whole_text(const T& value) {
  return to_string(value);
}

template <class T>
using FormatWithToString = FormatWith<T, whole_text<T>>;

}  // namespace nybble
