#include "ir/dot.h"

namespace nybble::ir {
namespace {

Dims free_dims(const Shape& shape, const Dims& batch, const Dims& contracting) {
  const Dims bound = concat(batch, contracting);
  validate_axes(bound, shape.rank(), "batching and contracting dimensions");
  return pick(shape.dims, other_axes(shape.rank(), bound));
}

Dims result_dims(const Shape& lhs, const Shape& rhs, const DotAttrs& attrs) {
  const Dims lhs_free = free_dims(lhs, attrs.lhs_batch, attrs.lhs_contracting);
  const Dims rhs_free = free_dims(rhs, attrs.rhs_batch, attrs.rhs_contracting);
  const Dims batch = pick(lhs.dims, attrs.lhs_batch);
  require(batch == pick(rhs.dims, attrs.rhs_batch), "the batching dimensions of {} and {} differ",
          lhs, rhs);
  require(pick(lhs.dims, attrs.lhs_contracting) == pick(rhs.dims, attrs.rhs_contracting),
          "the contracting dimensions of {} and {} differ", lhs, rhs);
  return concat(concat(batch, lhs_free), rhs_free);
}

}  // namespace

std::string DotAttrs::describe() const {
  return fmt::format("batch={}x{} contracting={}x{}{}", lhs_batch, rhs_batch, lhs_contracting,
                     rhs_contracting, highest ? " highest" : "");
}

void DotAttrs::verify(const Node& node) const {
  require(node.operands.size() == 2 && node.shapes.size() == 1, "expected two operands");
  const Dims dims = result_dims(node.operands[0].shape(), node.operands[1].shape(), *this);
  require(node.shape().dims == dims, "the result is {}, but should be {}", node.shape(), dims);
}

Value dot(Builder& builder, Value lhs, Value rhs, const DotAttrs& attrs, ElementType result_type) {
  const Shape shape{result_type, result_dims(lhs.shape(), rhs.shape(), attrs)};
  return builder.add({Op::Dot, {lhs, rhs}, {shape}, attrs})[0];
}

}  // namespace nybble::ir
