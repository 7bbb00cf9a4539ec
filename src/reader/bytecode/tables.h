// The strings, attributes and types of a bytecode file. Each is decoded when first referred to.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reader/bytecode/cursor.h"
#include "reader/module.h"

namespace nybble::reader::bytecode {

class Tables {
 public:
  explicit Tables(Module& module) : module_(module) {}

  void read_strings(Cursor section);
  void add_dialect(std::string_view name) { dialects_.push_back(name); }
  void read_entries(Cursor offsets, Cursor data);
  void read_resources(Cursor offsets, Cursor data);

  Module& module() const { return module_; }

  // Each of these reads an index from `in`, or takes one.
  std::string_view string(Cursor& in) const { return string_at(in, in.varint()); }
  std::string_view string_at(const Cursor& in, uint64_t index) const {
    return in.at(strings_, index);
  }
  std::string_view dialect(Cursor& in) const { return in.at(dialects_, in.varint()); }
  std::optional<std::string_view> resource(Cursor& in) const {
    return in.at(resources_, in.varint());
  }
  const Attribute* attribute(Cursor& in) { return attribute_at(in, in.varint()); }
  const Attribute* attribute_at(const Cursor& in, uint64_t index);
  const Attribute* optional_attribute(Cursor& in);  // Null if absent.
  const Type* type(Cursor& in) { return type_at(in, in.varint()); }
  const Type* type_at(const Cursor& in, uint64_t index);
  // The op's name and innermost source position, or null.
  ir::Location location(Cursor& in);

  std::vector<const Attribute*> attributes(Cursor& in);
  std::vector<const Type*> types(Cursor& in);

 private:
  template <class Decoded>
  struct Entry {
    std::string_view dialect;
    Cursor data;
    bool is_binary;  // Otherwise it is MLIR text.
    const Decoded* decoded = nullptr;
  };

  template <class Decoded>
  void read_entry_list(uint64_t count, Cursor& offsets, Cursor& data,
                       std::vector<Entry<Decoded>>& entries);
  std::string describe_location(const Cursor& in, uint64_t index);

  Module& module_;
  std::vector<std::string_view> strings_;
  std::vector<std::string_view> dialects_;
  std::vector<std::optional<std::string_view>> resources_;
  std::vector<Entry<Attribute>> attributes_;
  std::vector<Entry<Type>> types_;
  std::vector<std::optional<ir::Location>> locations_;
  int depth_ = 0;
};

// The dialects' own encodings. These throw for what they do not know.
const Attribute* decode_attribute(std::string_view dialect, Cursor in, Tables& tables);
Type decode_type(std::string_view dialect, Cursor in, Tables& tables);

// The bits of a number of that type.
uint64_t read_number(Cursor& in, const Type& type);
Dims read_signed_list(Cursor& in);

}  // namespace nybble::reader::bytecode
