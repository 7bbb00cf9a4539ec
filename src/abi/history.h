// How PJRT's structs and function table were laid out in each version from 0.12 on.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/structs.h"

namespace nybble::abi {

// One state of the API. A version number can cover several, because layouts have changed with
// no new number: "0.20/0" is the first that called itself 0.20, and "0.20" the last.
struct Revision {
  int position = 0;  // In History::revisions.

  static Revision newest();
  static std::optional<Revision> last_of(int minor);
  // The revision that a plugin with this table was built against. Unknown later versions count as
  // the newest; earlier ones are an error.
  static Revision of_table(int minor, size_t struct_size);
  static Revision parse(std::string_view text);

  int minor() const;
  std::string name() const;
  auto operator<=>(const Revision&) const = default;
};

struct Range {
  int first;
  int last;

  bool contains(Revision revision) const {
    return first <= revision.position && revision.position <= last;
  }
};

// As the newest version has it. struct_size and extension_start are not listed.
struct Field {
  std::string_view name;
  int offset;
  int size;
};

constexpr int kAbsent = -1;

// Neighbouring fields that move as one between a layout and the newest.
struct Run {
  int offset;
  int newest_offset;
  int size;
};

struct Layout {
  Range revisions;
  size_t struct_size;
  size_t end;                // Past struct_size where the header forgot to count the last fields.
  std::vector<int> offsets;  // Of each Field, or kAbsent.

  // changes_of() works these out.
  std::vector<Run> runs;
  int last_minor_of_size = 0;  // No later version has this struct_size.
};

struct ChangedStruct {
  Struct which;
  std::vector<Field> fields;
  std::vector<Layout> layouts;  // Oldest first.

  // Null if the revision lacks the struct.
  const Layout* at(Revision revision) const;
};

struct Table {
  Range revisions;
  size_t struct_size;        // Stale in many versions: count the functions instead.
  std::vector<Range> slots;  // Runs of function numbers, in the table's order.

  std::vector<Struct> functions() const;
};

struct Extension {
  int type;
  std::string_view name;
  std::vector<Range> eras;  // Within one, no argument struct changed and no function moved.
};

struct History {
  struct Name {
    int minor;
    int state;
  };
  std::vector<Name> revisions;
  std::vector<Table> tables;
  std::vector<ChangedStruct> changed_structs;
  std::vector<Extension> extensions;
  std::vector<int> element_types_since;  // The first revision with each PJRT_Buffer_Type.
};

const History& history();

const Table& table_at(Revision revision);
// Null for a struct that has had one layout.
const ChangedStruct* changes_of(Struct which);
const Extension* find_extension(int type);

}  // namespace nybble::abi
