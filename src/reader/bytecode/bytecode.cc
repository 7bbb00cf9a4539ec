// The sections of a bytecode file, and its ops.
#include "reader/bytecode/bytecode.h"

#include <array>
#include <optional>

#include "reader/bytecode/properties.h"
#include "reader/bytecode/tables.h"
#include "reader/normalize.h"

namespace nybble::reader::bytecode {
namespace {

// The version of the format that brought each feature.
enum Version : uint8_t {
  kDialectVersions = 1,
  kRegionSections = 2,
  kUseListOrders = 3,
  kOptionalArgumentLocations = 4,
  kProperties = 5,
  kNewestFormat = 6,
};

enum SectionId : uint8_t {
  kStringSection = 0,
  kDialectSection = 1,
  kEntrySection = 2,
  kEntryOffsetSection = 3,
  kOpSection = 4,
  kResourceSection = 5,
  kResourceOffsetSection = 6,
  kPropertySection = 8,
  kSectionCount,
};

enum OpPart : uint8_t {
  kHasAttributes = 1,
  kHasResults = 2,
  kHasOperands = 4,
  kHasSuccessors = 8,
  kHasRegions = 16,
  kHasUseListOrders = 32,
  kHasProperties = 64,
};

struct OpName {
  std::string_view normalized;
  bool was_registered;
  std::vector<std::string_view> property_layouts;
};

// Operands are numbered from the start of the innermost isolated region. A region reserves the
// numbers of all its values before its nested regions take theirs.
struct Numbering {
  static constexpr ValueId kUndefined = -1;
  std::vector<ValueId>& slots;
  size_t next;
};

class FileReader {
 public:
  FileReader(std::string_view source, Module& module)
      : file_(source), module_(module), tables_(module) {}

  void read() {
    read_header();
    tables_.read_strings(section(kStringSection));
    read_dialects(section(kDialectSection));
    tables_.read_entries(section(kEntryOffsetSection), section(kEntrySection));
    if (sections_[kResourceOffsetSection]) {
      tables_.read_resources(section(kResourceOffsetSection), section(kResourceSection));
    }
    if (sections_[kPropertySection]) {
      Cursor in = section(kPropertySection);
      for (uint64_t left = in.count(); left > 0; --left) properties_.push_back(in.blob());
    }
    Cursor in = section(kOpSection);
    std::vector<ValueId> slots;
    module_.set_top_level(read_block(in, {slots, 0}, 0));
  }

 private:
  void read_header() {
    file_.bytes(4);
    version_ = file_.varint();
    module_.producer = file_.bytes(file_.rest().find('\0'));
    file_.byte();
    if (version_ > kNewestFormat) {
      unimplemented("{} wrote MLIR bytecode of version {}; Nybble reads versions up to {}",
                    quoted(module_.producer), version_, int{kNewestFormat});
    }
    while (!file_.empty()) {
      const auto [id, data] = file_.section();
      if (id < kSectionCount) sections_[id] = data;
    }
  }

  Cursor section(SectionId id) const {
    if (!sections_[id]) file_.corrupt(fmt::format("section {} is missing", int{id}));
    return file_.over(*sections_[id]);
  }

  void read_dialects(Cursor in) {
    for (uint64_t left = in.count(); left > 0; --left) {
      const auto [name, has_version] =
          version_ >= kDialectVersions ? in.flagged() : Cursor::Flagged{in.varint(), false};
      tables_.add_dialect(tables_.string_at(in, name));
      if (has_version) in.section();
    }
    if (version_ >= kOptionalArgumentLocations) op_names_.reserve(in.count());
    while (!in.empty()) {
      const std::string_view dialect = tables_.dialect(in);
      for (uint64_t left = in.count(); left > 0; --left) {
        const auto [index, registered] =
            version_ >= kProperties ? in.flagged() : Cursor::Flagged{in.varint(), true};
        const std::string_view name =
            module_.keep(fmt::format("{}.{}", dialect, tables_.string_at(in, index)));
        op_names_.push_back({normalize_name(name, module_), registered, property_layouts(name)});
      }
    }
  }

  static void define(const Cursor& in, Numbering& numbering, const std::vector<ValueId>& values) {
    for (const ValueId value : values) in.at(numbering.slots, numbering.next++) = value;
  }

  static void skip_use_list_orders(Cursor& in, size_t value_count) {
    for (uint64_t left = value_count > 1 ? in.count() : 1; left > 0; --left) {
      if (value_count > 1) in.varint();
      for (uint64_t uses = in.flagged().value; uses > 0; --uses) in.varint();
    }
  }

  std::vector<ValueId> read_arguments(Cursor& in) {
    std::vector<ValueId> arguments(in.count());
    for (ValueId& argument : arguments) {
      const auto [type, has_location] = version_ >= kOptionalArgumentLocations
                                            ? in.flagged()
                                            : Cursor::Flagged{in.varint(), true};
      argument = module_.add_value(tables_.type_at(in, type));
      if (has_location) in.varint();
    }
    if (version_ >= kUseListOrders && in.byte() != 0) skip_use_list_orders(in, arguments.size());
    return arguments;
  }

  Block read_block(Cursor& in, Numbering numbering, int depth) {
    const auto [op_count, has_arguments] = in.flagged();
    Block block;
    if (has_arguments) block.arguments = read_arguments(in);
    define(in, numbering, block.arguments);
    for (uint64_t left = in.checked_count(op_count); left > 0; --left) {
      block.operations.push_back(read_operation(in, numbering.slots, depth));
      define(in, numbering, block.operations.back().results);
    }
    return block;
  }

  Block read_region(Cursor& in, std::vector<ValueId>& slots, int depth) {
    require(depth <= kMaxDepth, "regions nest more than {} deep", kMaxDepth);
    const uint64_t block_count = in.varint();
    if (block_count == 0) return {};
    require(block_count == 1, "a region has {} blocks, but StableHLO allows one", block_count);
    const size_t first = slots.size();
    slots.resize(first + in.count(), Numbering::kUndefined);
    Block block = read_block(in, {slots, first}, depth);
    slots.resize(first);
    return block;
  }

  void read_regions(Cursor& in, Operation& op, std::vector<ValueId>& outer_slots, int depth) {
    const auto [count, isolated] = in.flagged();
    std::optional<Cursor> own_section;
    if (isolated && version_ >= kRegionSections) own_section = in.over(in.section().data);
    Cursor& source = own_section ? *own_section : in;
    std::vector<ValueId> own_slots;
    for (uint64_t left = source.checked_count(count); left > 0; --left) {
      op.regions.push_back(read_region(source, isolated ? own_slots : outer_slots, depth + 1));
    }
  }

  void add_attributes(Operation& op, const Attribute& dictionary) {
    for (const auto& [name, value] : dictionary.as_dictionary().entries) {
      op.attributes.add(name, value);
    }
  }

  void read_op_properties(Cursor& in, const OpName& name, Operation& op) {
    Cursor data = in.over(in.at(properties_, in.varint()));
    if (!name.was_registered) {
      add_attributes(op, *tables_.attribute(data));
    } else if (!read_properties(name.property_layouts, data, tables_, op.attributes)) {
      op.attributes.add(kUnknownProperties, module_.add(Attribute{}));
    }
  }

  Operation read_operation(Cursor& in, std::vector<ValueId>& slots, int depth) {
    const OpName& name = in.at(op_names_, in.varint());
    const uint8_t parts = in.byte();
    Operation op{.name = name.normalized, .location = tables_.location(in)};
    if ((parts & kHasAttributes) != 0) add_attributes(op, *tables_.attribute(in));
    if ((parts & kHasProperties) != 0) read_op_properties(in, name, op);
    normalize_attributes(op);
    if ((parts & kHasResults) != 0) {
      op.results.resize(in.count());
      for (ValueId& result : op.results) result = module_.add_value(tables_.type(in));
    }
    if ((parts & kHasOperands) != 0) {
      op.operands.resize(in.count());
      for (ValueId& operand : op.operands) {
        operand = in.at(slots, in.varint());
        if (operand == Numbering::kUndefined) in.corrupt("a value is used before it is defined");
      }
    }
    require((parts & kHasSuccessors) == 0, "{} branches, which StableHLO does not allow", op.name);
    if ((parts & kHasUseListOrders) != 0) skip_use_list_orders(in, op.results.size());
    if ((parts & kHasRegions) != 0) read_regions(in, op, slots, depth);
    return op;
  }

  Cursor file_;
  Module& module_;
  Tables tables_;
  uint64_t version_ = 0;
  std::array<std::optional<std::string_view>, kSectionCount> sections_;
  std::vector<OpName> op_names_;
  std::vector<std::string_view> properties_;
};

}  // namespace

void read(std::string_view source, Module& module) { FileReader(source, module).read(); }

}  // namespace nybble::reader::bytecode
