// From bytecode version 5, an op's own attributes are stored as "properties": without their names,
// in alphabetical order.
#pragma once

#include <string_view>
#include <vector>

#include "reader/bytecode/tables.h"

namespace nybble::reader::bytecode {

// The lists of property names that releases have given an op.
std::vector<std::string_view> property_layouts(std::string_view op_name);

// False if no layout fits the data.
bool read_properties(const std::vector<std::string_view>& layouts, Cursor data, Tables& tables,
                     Dictionary& attributes);

}  // namespace nybble::reader::bytecode
