// The composite xla.scaled_dot: a dot whose operands each have a scale for every block.
// Its decomposition is never used. JAX's rounds everything to bf16, and ZML's cannot run.
#include "ir/dot.h"
#include "ir/match.h"
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

using ir::Value;

// This is the form that lower_dots multiplies in place.
Value apply_scale(ir::Builder& builder, Value values, Value scale, ElementType type) {
  if (ir::splat_number(scale) == 1.0 || values.count() == 0) return values;
  require(scale.rank() == values.rank() || scale.rank() == 0, "the scale {} does not fit {}",
          scale.shape(), values.shape());
  Dims blocked;
  Dims outer_axes;
  for (int axis = 0; axis < values.rank(); ++axis) {
    const int64_t size = values.dims()[axis];
    const int64_t blocks = scale.rank() == 0 ? 1 : scale.dims()[axis];
    require(blocks > 0 && size % blocks == 0, "the scale {} does not divide {} into blocks",
            scale.shape(), values.shape());
    if (scale.rank() > 0) outer_axes.push_back(blocked.size());
    blocked.insert(blocked.end(), {blocks, size / blocks});
  }
  const Value scaled =
      builder.binary(ir::Op::Multiply, builder.reshape(builder.convert(values, type), blocked),
                     builder.broadcast(builder.convert(scale, type), blocked, outer_axes));
  return builder.reshape(scaled, values.dims());
}

ir::Values import_scaled_dot(Site& site) {
  const Dictionary& attributes = site.attributes.get("composite_attributes").as_dictionary();
  const auto numbers = attributes.get("dimension_numbers").as_array();
  require(numbers.size() == 2 && numbers[0]->as_array().size() == 2 &&
              numbers[1]->as_array().size() == 2,
          "dimension_numbers must be [[lhs contracting, rhs contracting], [lhs batch, rhs batch]]");
  const auto axes = [&](int kind, int side) { return numbers[kind]->items[side]->as_integers(); };
  const ElementType result = site.result_element();
  const ElementType type = result == ElementType::F64 ? result : ElementType::F32;
  const Value lhs = apply_scale(site.builder, site.operand(0), site.operand(2), type);
  const Value rhs = apply_scale(site.builder, site.operand(1), site.operand(3), type);
  return {
      ir::dot(site.builder, lhs, rhs, {axes(1, 0), axes(1, 1), axes(0, 0), axes(0, 1)}, result)};
}

constexpr OpImporter kImporters[] = {
    {"composite xla.scaled_dot", 4, import_scaled_dot},
};

}  // namespace

OpImporters scaled_dot_importers() { return kImporters; }

}  // namespace nybble::reader
