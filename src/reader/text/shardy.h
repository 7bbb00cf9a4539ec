// Parses Shardy's attributes, into the structs that its bytecode gives.
#pragma once

#include "reader/text/attribute_parser.h"

namespace nybble::reader::text {

class ShardyParser {
 public:
  ShardyParser(Scanner& in, AttributeParser& attributes, Module& module)
      : in_(in), attributes_(attributes), module_(module) {}

  // What follows #sdy.MNEMONIC. Null, with nothing read, if we do not know it.
  const Attribute* attribute(std::string_view mnemonic);

  const Attribute* mesh();               // <["x"=2, "y"=4], device_ids=[...]>
  const Attribute* sharding();           // <@mesh, [{"x", ?}, {}], replicated={"y"}>
  const Attribute* shardings();          // [<...>, <...>]
  const Attribute* names();              // {"x", "y"}; as axes() if one is a sub-axis
  const Attribute* axes();               // {"x", "y":(2)2}
  const Attribute* axes_by_dimension();  // [{"x"}, {}], or [{"x"}: 0->1]
  const Attribute* optional_sub_axis();  // (2)2

 private:
  const Attribute* axis();
  const Attribute* dimension_sharding();
  const Attribute* list_of(std::string_view brackets, FunctionRef<const Attribute*()> item);

  Scanner& in_;
  AttributeParser& attributes_;
  Module& module_;
};

}  // namespace nybble::reader::text
