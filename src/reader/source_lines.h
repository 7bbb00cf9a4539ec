// A program's locations name the frames of a Python stack. Users want to see their own.
#pragma once

#include <string_view>

namespace nybble::reader {

// Whether a location, such as "model.py:12:4 (jit(f)/add)", is a line of a file that is not part of
// an installed package.
inline bool is_users_line(std::string_view location) {
  const std::string_view place = location.substr(0, location.find(" ("));
  const size_t colon = place.rfind(':');
  return colon != std::string_view::npos && colon + 1 < place.size() &&
         place.find_first_not_of("0123456789", colon + 1) == std::string_view::npos &&
         place.find("/site-packages/") == std::string_view::npos &&
         place.find("/dist-packages/") == std::string_view::npos;
}

}  // namespace nybble::reader
