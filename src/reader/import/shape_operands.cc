#include "reader/import/shape_operands.h"

namespace nybble::reader {
namespace {

constexpr std::string_view kAttribute = "indices_of_shape_operands";

}  // namespace

std::vector<Type> apply_shape_operands(Site& site) {
  if (site.op.name != "stablehlo.custom_call" || site.attributes.find(kAttribute) == nullptr) {
    return {};
  }
  if (site.op.operands.size() != site.operands.size()) {
    unimplemented("{} is not supported with tuples as operands", kAttribute);
  }
  const Dims indices = site.attributes.integers(kAttribute);
  require(indices.size() == site.result_types.size(), "{} has {} entries for {} results",
          kAttribute, indices.size(), site.result_types.size());
  std::vector<Type> types;
  for (const int64_t index : indices) {
    require(index >= 0 && index < std::ssize(site.operands), "{} names no operand {}", kAttribute,
            index);
    const ir::Value operand = site.operands[index];
    require(operand.rank() == 1, "the shape of a result cannot be {}", operand.shape());
    const Dims dims = constant_integers(operand, "the shape of a result");
    Type& type = types.emplace_back(*site.result_types[types.size()]);
    require(type.admits({type.element, dims}), "result {} is declared as {}, but its shape is {}",
            types.size() - 1, type, dims);
    type.ranked = true;
    type.dims = dims;
    type.bounds.clear();
  }
  for (size_t i = 0; i < types.size(); ++i) site.result_types[i] = &types[i];

  const Dims passed = passed_operands(site);
  for (size_t i = 0; i < passed.size(); ++i) {
    site.operands[i] = site.operands[passed[i]];
    site.operand_types[i] = site.operand_types[passed[i]];
  }
  site.operands.resize(passed.size());
  site.operand_types.resize(passed.size());
  return types;
}

Dims passed_operands(const Site& site) {
  return other_axes(static_cast<int>(site.op.operands.size()),
                    site.attributes.integers(kAttribute));
}

}  // namespace nybble::reader
