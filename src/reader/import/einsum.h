#pragma once

#include <string_view>

#include "ir/builder.h"

namespace nybble::reader {

// Einstein summation of one or two operands, such as "ab,bc->ac" or "...ii->...".
ir::Value einsum(ir::Builder& builder, std::string_view config, const ir::Values& operands,
                 ElementType result_type);

}  // namespace nybble::reader
