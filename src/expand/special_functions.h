// The elementwise functions of CHLO, built from the ops of the IR.
#pragma once

#include <string_view>

#include "ir/builder.h"

namespace nybble::expand {

// Names have no dialect prefix: "acos", "next_after".
bool is_special_function(std::string_view name);

// The operands have one shape. Refuses a wrong number of them, or a type the function lacks.
ir::Value build_special_function(ir::Builder& builder, std::string_view name,
                                 const ir::Values& operands);

}  // namespace nybble::expand
