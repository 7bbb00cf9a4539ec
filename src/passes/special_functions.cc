#include "passes/special_functions.h"

namespace nybble::passes {

bool is_special_function(std::string_view name) { return name == "erf" || name == "tan"; }

ir::Value build_special_function(ir::Builder& builder, std::string_view name,
                                 const ir::Values& operands) {
  require(is_special_function(name), "there is no function chlo.{}", name);
  return builder.elementwise(name == "erf" ? ir::Op::Erf : ir::Op::Tan, operands);
}

}  // namespace nybble::passes
