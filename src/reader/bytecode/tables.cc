#include "reader/bytecode/tables.h"

#include "reader/source_lines.h"
#include "reader/text/text.h"

namespace nybble::reader::bytecode {
namespace {

enum LocationCode : uint8_t {
  kCallSite = 10,
  kFileLineColumn = 11,
  kFused = 12,
  kFusedWithMetadata = 13,
  kNamed = 14,
  kFileRange = 22,
};

std::string_view without_terminator(std::string_view text) {
  return text.ends_with('\0') ? text.substr(0, text.size() - 1) : text;
}

}  // namespace

void Tables::read_strings(Cursor section) {
  std::vector<uint64_t> sizes(section.count());
  for (auto size = sizes.rbegin(); size != sizes.rend(); ++size) *size = section.varint();
  for (const uint64_t size : sizes) strings_.push_back(without_terminator(section.bytes(size)));
}

template <class Decoded>
void Tables::read_entry_list(uint64_t count, Cursor& offsets, Cursor& data,
                             std::vector<Entry<Decoded>>& entries) {
  entries.reserve(count);
  while (entries.size() < count) {
    const std::string_view name = dialect(offsets);
    for (uint64_t left = offsets.count(); left > 0; --left) {
      const auto [size, is_binary] = offsets.flagged();
      entries.push_back({name, data.over(data.bytes(size)), is_binary});
    }
  }
}

void Tables::read_entries(Cursor offsets, Cursor data) {
  const uint64_t attribute_count = offsets.count();
  const uint64_t type_count = offsets.count();
  read_entry_list(attribute_count, offsets, data, attributes_);
  read_entry_list(type_count, offsets, data, types_);
  locations_.resize(attributes_.size());
}

void Tables::read_resources(Cursor offsets, Cursor data) {
  constexpr uint8_t kBlob = 0;
  // Only dialects' resources can be referred to. They follow those of other owners.
  const uint64_t other_groups = offsets.count();
  for (uint64_t group = 0; !offsets.empty(); ++group) {
    offsets.varint();
    for (uint64_t left = offsets.count(); left > 0; --left) {
      string(offsets);
      Cursor resource = data.over(data.bytes(offsets.varint()));
      std::optional<std::string_view> blob;
      if (offsets.byte() == kBlob && !resource.empty()) {
        const uint64_t alignment = resource.varint();
        const uint64_t size = resource.varint();
        resource.align(alignment);
        blob = resource.bytes(size);
      }
      if (group >= other_groups) resources_.push_back(blob);
    }
  }
}

const Attribute* Tables::attribute_at(const Cursor& in, uint64_t index) {
  Entry<Attribute>& entry = in.at(attributes_, index);
  if (entry.decoded != nullptr) return entry.decoded;
  if (depth_ >= kMaxDepth) in.corrupt("attributes nest too deeply");
  ++depth_;
  try {
    entry.decoded = entry.is_binary
                        ? decode_attribute(entry.dialect, entry.data, *this)
                        : text::read_attribute(without_terminator(entry.data.rest()), module_);
  } catch (const Error& error) {
    entry.decoded = module_.unreadable(error.what());
  }
  --depth_;
  return entry.decoded;
}

const Type* Tables::type_at(const Cursor& in, uint64_t index) {
  Entry<Type>& entry = in.at(types_, index);
  if (entry.decoded != nullptr) return entry.decoded;
  if (depth_ >= kMaxDepth) in.corrupt("types nest too deeply");
  ++depth_;
  try {
    entry.decoded = entry.is_binary
                        ? module_.add(decode_type(entry.dialect, entry.data, *this))
                        : text::read_type(without_terminator(entry.data.rest()), module_);
  } catch (const Error& error) {
    entry.decoded = module_.add(Type::opaque(fmt::format("!unreadable<{}>", quoted(error.what()))));
  }
  --depth_;
  return entry.decoded;
}

const Attribute* Tables::optional_attribute(Cursor& in) {
  const auto [index, present] = in.flagged();
  return present ? attribute_at(in, index) : nullptr;
}

std::vector<const Attribute*> Tables::attributes(Cursor& in) {
  std::vector<const Attribute*> list(in.count());
  for (const Attribute*& item : list) item = attribute(in);
  return list;
}

std::vector<const Type*> Tables::types(Cursor& in) {
  std::vector<const Type*> list(in.count());
  for (const Type*& item : list) item = type(in);
  return list;
}

ir::Location Tables::location(Cursor& in) {
  const uint64_t index = in.varint();
  std::optional<ir::Location>& known = in.at(locations_, index);
  if (!known) {
    std::string text = describe_location(in, index);
    known = text.empty() ? nullptr : std::make_shared<const std::string>(std::move(text));
  }
  return *known;
}

// Follows one path, to the innermost position. JAX's whole tracebacks are never decoded.
std::string Tables::describe_location(const Cursor& in, uint64_t index) {
  std::string_view name;
  std::string place;  // The user's innermost frame, or else the innermost of all.
  std::vector<uint64_t> due = {index};
  for (int step = 0; step < kMaxDepth && !due.empty() && !is_users_line(place); ++step) {
    const Entry<Attribute>& entry = in.at(attributes_, due.back());
    due.pop_back();
    if (!entry.is_binary || entry.dialect != "builtin") continue;
    Cursor data = entry.data;
    const uint64_t code = data.varint();
    if (code == kFileLineColumn || code == kFileRange) {
      std::string text(attribute(data)->text);
      const uint64_t numbers = code == kFileRange ? std::min<uint64_t>(data.varint(), 2) : 2;
      for (uint64_t i = 0; i < numbers; ++i) text += ":" + std::to_string(data.varint());
      if (place.empty() || is_users_line(text)) place = std::move(text);
    } else if (code == kNamed) {
      // JAX wraps the op's path in its primitive's name, which ends in a colon.
      const std::string_view label = attribute(data)->text;
      if (place.empty() && (name.empty() || name.ends_with(':'))) name = label;
      due.push_back(data.varint());
    } else if (code == kFused || code == kFusedWithMetadata) {
      if (data.varint() > 0) due.push_back(data.varint());
    } else if (code == kCallSite) {
      const uint64_t callee = data.varint();
      due.insert(due.end(), {data.varint(), callee});
    }
  }
  return name.empty() || place.empty() ? place + std::string(name)
                                       : fmt::format("{} ({})", place, name);
}

}  // namespace nybble::reader::bytecode
