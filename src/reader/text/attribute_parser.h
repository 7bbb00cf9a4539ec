// Parses types and attributes.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "reader/module.h"
#include "reader/text/scanner.h"

namespace nybble::reader::text {

class AttributeParser {
 public:
  AttributeParser(Scanner& in, Module& module) : in_(in), module_(module) {}

  const Type* type();
  std::vector<const Type*> type_list(std::string_view open, std::string_view close);
  // One type, or several in parentheses.
  std::vector<const Type*> result_types();

  const Attribute* attribute();
  // Within an op's own syntax, a colon after a number starts the op's types.
  const Attribute* bare_attribute();
  // `name = value` entries between two brackets.
  Dictionary entries(std::string_view open, std::string_view close);
  // Bare, or in quotes.
  std::string_view name();
  std::string_view symbol();
  // [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]
  const Attribute* convolution_dimensions();

  void skip_location();
  // `#name = attribute` or `!name = type`.
  void alias_definition();
  // The section between {-# and #-}, which holds the data of dense_resource attributes.
  void resources();

 private:
  // Bounds the recursion.
  class Nested {
   public:
    explicit Nested(AttributeParser& parser);
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  const Type* dialect_type();
  Type shaped_type(bool is_buffer);
  Type quantized_type();
  std::string_view optional_body();

  const Attribute* number(bool may_have_type);
  const Attribute* keyword_attribute();
  const Attribute* dense();
  const Attribute* dense_array();
  const Attribute* dialect_attribute();
  const Attribute* dialect_body(std::string_view name);
  void resource_group();

  Scanner& in_;
  Module& module_;
  std::unordered_map<std::string_view, const Attribute*> attribute_aliases_;
  std::unordered_map<std::string_view, const Type*> type_aliases_;
  std::unordered_map<std::string_view, std::string_view> resources_;
  int depth_ = 0;
};

}  // namespace nybble::reader::text
