// Numbers and dense arrays of them.
#pragma once

#include <string>

#include "reader/text/scanner.h"
#include "reader/type.h"

namespace nybble::reader::text {

// The bits of one real number or boolean. A float may be given as its bits, in hexadecimal.
uint64_t parse_literal(Scanner& in, ElementType type);

// What stands between `dense<` and `>`, as the data of an Attribute.
std::string parse_dense_data(Scanner& in, const Type& type);

// The bytes of a string such as "0x00FF".
std::string parse_hex_string(Scanner& in);

}  // namespace nybble::reader::text
