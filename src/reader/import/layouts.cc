#include "reader/import/layouts.h"

#include <algorithm>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/join.h"

namespace nybble::reader {
namespace {

Dims row_major(int64_t rank) {
  Dims minor_to_major = sequence(rank);
  std::ranges::reverse(minor_to_major);
  return minor_to_major;
}

// Lists of axes or of tile sizes, nested as tuples are.
void for_each_list(const Attribute& lists, FunctionRef<void(const Dims&)> visit) {
  if (lists.kind != Attribute::Kind::Array) return visit(lists.as_integers());
  for (const Attribute* item : lists.items) for_each_list(*item, visit);
}

}  // namespace

void check_layout_mode(std::string_view mode, const Shape& shape) {
  if (mode.empty() || mode == "default" || mode == "auto") return;
  std::string rest(mode);
  std::erase(rest, ' ');
  const auto take = [&](std::string_view text) {
    const bool found = rest.starts_with(text);
    if (found) rest.erase(0, text.size());
    return found;
  };
  const std::string order = "{" + joined(row_major(shape.rank()), ",");
  const bool is_ordered = take(order);
  if (take(":")) {
    take(fmt::format("E({})", bit_width(shape.type)));
    // A memory space says where an array lies, and not how.
    if (take("S(")) rest.erase(0, rest.find(')') + 1);
  }
  if (!is_ordered || rest != "}") {
    unimplemented("arrays are dense and row-major, so {} has the layout {}}}, not {}", shape, order,
                  quoted(mode));
  }
}

void check_entry_layouts(const Dictionary& module_attributes) {
  for (const auto& [name, value] : module_attributes.entries) {
    if (!name.starts_with("mhlo.xla_entry_computation_")) continue;
    const bool is_tiling = name.ends_with("_tiles");
    if (!is_tiling && !name.ends_with("_layouts") && !name.ends_with("_layout")) continue;
    for_each_list(*value, [&](const Dims& list) {
      if (list != row_major(is_tiling ? 0 : std::ssize(list))) {
        unimplemented("arrays are dense and row-major, but {} asks for {}", name, list);
      }
    });
  }
}

}  // namespace nybble::reader
