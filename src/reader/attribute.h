// MLIR attributes, whichever dialect spelled them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "reader/type.h"

namespace nybble::reader {

struct Attribute;

struct NamedAttribute {
  std::string_view name;
  const Attribute* value;
};

// The attributes of an op, or the fields of a struct. Errors name the entry.
struct Dictionary {
  std::vector<NamedAttribute> entries;

  const Attribute* find(std::string_view name) const;
  const Attribute& get(std::string_view name) const;
  void add(std::string_view name, const Attribute* value) { entries.push_back({name, value}); }

  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const;
  double number(std::string_view name) const;
  // These are false or empty if the entry is missing.
  bool flag(std::string_view name) const;
  std::string_view string(std::string_view name) const;
  Dims integers(std::string_view name) const;
  std::span<const Attribute* const> array(std::string_view name) const;
};

struct Attribute {
  enum class Kind : uint8_t {
    Unit,
    Integer,  // `type` and `integer`. Booleans too.
    Float,    // `type`, `real`, and its bits in `integer`.
    String,
    Symbol,
    Keyword,  // An enumerator, such as LT.
    Type,
    Array,
    Dictionary,
    Struct,    // `text` is its name, such as sdy.sharding.
    Elements,  // `text` is the data as MLIR stores it: all elements, or one for a splat.
    // What we cannot decode is an error only if something needs it. `text` says why.
    Unreadable,
  };

  Kind kind = Kind::Unit;
  const Type* type = nullptr;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::vector<const Attribute*> items;
  Dictionary fields;
  TreeSize size;

  int64_t as_integer() const;
  double as_number() const;
  // Also of a symbol or a keyword.
  std::string_view as_string() const;
  const Type& as_type() const;
  std::span<const Attribute* const> as_array() const;
  // Also of a struct.
  const Dictionary& as_dictionary() const;
  // From arrays of integers or from elements, of any rank.
  Dims as_integers() const;

  bool is_splat() const;
  // A copy of the elements, as a scalar if they are a splat.
  Tensor stored_elements() const;
  Tensor as_tensor() const;
};

// As MLIR text. Elements past the limit are left out.
std::string to_string(const Attribute& attribute, int64_t element_limit = 16);
// As an MLIR string literal.
std::string quoted(std::string_view text);
// One element as MLIR writes it.
std::string element_literal(const Tensor& tensor, int64_t index);

}  // namespace nybble::reader

template <>
struct fmt::formatter<nybble::reader::Attribute>
    : nybble::reader::FormatAbridged<nybble::reader::Attribute> {};
