// What <fmt/core.h> declares and leaves to a library, compiled once so that no other file pays
// for it and the plugin needs no libfmt.so. The build defines FMT_HEADER_ONLY here.

// Clang 22 refuses the compile-time check of fmt 10's own format strings.
#define FMT_CONSTEVAL
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const kFormat)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] const auto kAssert = fmt::detail::assert_fail;
[[gnu::used]] void (*const kPrint)(fmt::string_view, fmt::format_args) = fmt::vprint;
[[gnu::used]] void (*const kPrintTo)(std::FILE*, fmt::string_view, fmt::format_args) = fmt::vprint;

}  // namespace
