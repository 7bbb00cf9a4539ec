// Parses ops and regions, and offers their parts to the ops that have a syntax of their own.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "reader/text/attribute_parser.h"

namespace nybble::reader::text {

// An op while it is being read.
struct Draft {
  Operation op;
  std::vector<const Type*> result_types;
  size_t named_results = 0;
};

struct Argument {
  std::string_view name;
  const Type* type;
};

class OpParser {
 public:
  OpParser(std::string_view source, int first_line, Module& module);

  void file();

  Scanner in;
  Module& module;
  AttributeParser attributes;

  std::string_view value_name();
  ValueId use();
  void operands_in_parentheses(Draft& draft);
  // %name: type
  Argument argument();
  std::vector<Argument> arguments();
  // `given` are the arguments that the op's syntax has already named.
  Block region(const std::vector<Argument>& given = {});
  void optional_regions(Draft& draft);

  // {...} if there is one; after the word `attributes`, where a region could follow instead.
  void optional_dictionary(Draft& draft);
  void optional_keyword_dictionary(Draft& draft);
  void optional_properties(Draft& draft);  // <{...}>
  // The colon and types that end an op, in any of their forms.
  void signature(Draft& draft);

 private:
  struct Range {
    ValueId first;
    size_t count;
  };

  void define(std::string_view name, Range range);
  Operation operation();
  void generic_form(Draft& draft);
  void check_operand_types(const Draft& draft, const std::vector<const Type*>& types, size_t at);

  std::string_view source_;
  std::vector<std::unordered_map<std::string_view, Range>> scopes_;
};

// Reads what follows the name of an op that is not in quotes.
void parse_pretty_form(OpParser& parser, Draft& draft);

}  // namespace nybble::reader::text
