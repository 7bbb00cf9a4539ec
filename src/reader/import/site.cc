#include "reader/import/site.h"

#include "ir/match.h"
#include "schedule/fold.h"

namespace nybble::reader {
namespace {

const Type& declared_result(const Site& site, size_t index) {
  require(index < site.result_types.size(), "expected more than {} results", index);
  const Type& type = *site.result_types[index];
  if (type.kind == Type::Kind::Opaque) unimplemented("the type {} is not supported", type);
  return type;
}

}  // namespace

ir::Value Site::operand(size_t index) const {
  require(index < operands.size(), "expected more than {} operands", operands.size());
  return operands[index];
}

ir::Values Site::operand_range(size_t first, std::optional<size_t> count) const {
  require(first + count.value_or(0) <= operands.size(), "expected more than {} operands",
          operands.size());
  return {operands.begin() + first, count ? operands.begin() + first + *count : operands.end()};
}

ElementType Site::result_element(size_t index) const {
  const Type& type = declared_result(*this, index);
  if (type.half_part && quantized == Quantized::Real) return ElementType::C64;
  return type.quantization && quantized == Quantized::Real ? type.quantization->expressed
                                                           : type.element;
}

Shape Site::result_shape(size_t index) const {
  return {result_element(index), declared_result(*this, index).shape().dims};
}

std::vector<Shape> Site::result_shapes() const {
  std::vector<Shape> shapes(result_types.size());
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = result_shape(i);
  return shapes;
}

std::span<const Block> Site::regions(size_t count) const {
  require(op.regions.size() == count, "expected {} regions, got {}", count, op.regions.size());
  return op.regions;
}

const Block& Site::body() const {
  if (op.name != "stablehlo.custom_call") return regions(1)[0];
  const auto callees = attributes.array("called_computations");
  require(callees.size() == 1, "expected one called computation, got {}", callees.size());
  return importer.function_body(callees[0]->as_string());
}

ir::Values Site::decompose() const {
  return importer.inline_call(attributes.get("decomposition").as_string(), operands);
}

Dims constant_integers(ir::Value value, std::string_view what) {
  require((is_integer(value.type()) || value.type() == ElementType::Bool) &&
              value.count() <= 2 * kMaxRank,
          "expected a few integers for {}, but found {}", what, value.shape());
  const Tensor* literal = ir::constant_of(value);
  const std::optional<Tensor> tensor =
      literal != nullptr ? *literal : schedule::evaluate_constant(value);
  if (!tensor) unimplemented("{} must be known at compile time", what);
  Dims integers(value.count());
  for (size_t i = 0; i < integers.size(); ++i) integers[i] = tensor->integer(i);
  return integers;
}

ir::Values import_identity(Site& site) { return site.operands; }

ir::Values join(ir::Values first, const ir::Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace nybble::reader
