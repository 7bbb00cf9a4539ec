#include "abi/history.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace nybble::abi {
namespace {

std::vector<Run> runs_of(const std::vector<Field>& fields, const std::vector<int>& offsets) {
  std::vector<Run> runs;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (offsets[i] == kAbsent) continue;
    const bool follows = i > 0 && offsets[i - 1] != kAbsent &&
                         offsets[i] - offsets[i - 1] == fields[i].offset - fields[i - 1].offset;
    if (!follows) runs.push_back({offsets[i], fields[i].offset});
    runs.back().size = offsets[i] + fields[i].size - runs.back().offset;
  }
  return runs;
}

const ChangedStruct* completed(const ChangedStruct& facts) {
  auto* changed = new ChangedStruct(facts);
  for (Layout& layout : changed->layouts) {
    layout.runs = runs_of(facts.fields, layout.offsets);
    for (const Layout& other : facts.layouts) {
      if (other.struct_size != layout.struct_size) continue;
      layout.last_minor_of_size = Revision{other.revisions.last}.minor();
    }
  }
  return changed;
}

}  // namespace

Revision Revision::newest() { return {static_cast<int>(history().revisions.size()) - 1}; }

std::optional<Revision> Revision::last_of(int minor) {
  for (Revision revision = newest(); revision.position >= 0; --revision.position) {
    if (revision.minor() == minor) return revision;
  }
  return std::nullopt;
}

Revision Revision::of_table(int minor, size_t struct_size) {
  if (minor > PJRT_API_MINOR) return newest();
  const std::optional<Revision> last = last_of(minor);
  if (!last) {
    unimplemented("PJRT 0.{} is older than {}, the oldest known version", minor, Revision().name());
  }
  // A table of a size that the version never had is most likely in today's order.
  std::optional<Revision> in_order;
  for (Revision revision = *last; revision.position >= 0; --revision.position) {
    if (revision.minor() != minor) continue;
    const Table& table = table_at(revision);
    if (table.struct_size == struct_size) return revision;
    if (!in_order && table.slots.size() == 1) in_order = revision;
  }
  return in_order.value_or(*last);
}

Revision Revision::parse(std::string_view text) {
  for (Revision revision = newest(); revision.position >= 0; --revision.position) {
    const auto [minor, state] = history().revisions[revision.position];
    if (text == fmt::format("0.{}", minor) || text == fmt::format("0.{}/{}", minor, state)) {
      return revision;
    }
  }
  invalid("expected a PJRT version from {} to {}", Revision().name(), newest().name());
}

int Revision::minor() const { return history().revisions[position].minor; }

std::string Revision::name() const {
  if (last_of(minor()) == *this) return fmt::format("0.{}", minor());
  return fmt::format("0.{}/{}", minor(), history().revisions[position].state);
}

const Layout* ChangedStruct::at(Revision revision) const {
  for (const Layout& layout : layouts) {
    if (layout.revisions.contains(revision)) return &layout;
  }
  return nullptr;
}

std::vector<Struct> Table::functions() const {
  std::vector<Struct> functions;
  for (const Range& run : slots) {
    for (int slot = run.first; slot <= run.last; ++slot) functions.push_back(Struct(slot));
  }
  return functions;
}

const Table& table_at(Revision revision) {
  return *std::find_if(history().tables.begin(), history().tables.end(),
                       [&](const Table& table) { return table.revisions.contains(revision); });
}

const ChangedStruct* changes_of(Struct which) {
  static const auto kByStruct = [] {
    std::array<const ChangedStruct*, std::size(kStructs)> by_struct{};
    for (const ChangedStruct& changed : history().changed_structs) {
      by_struct[index(changed.which)] = completed(changed);
    }
    return by_struct;
  }();
  return kByStruct[index(which)];
}

const Extension* find_extension(int type) {
  for (const Extension& extension : history().extensions) {
    if (extension.type == type) return &extension;
  }
  return nullptr;
}

}  // namespace nybble::abi
