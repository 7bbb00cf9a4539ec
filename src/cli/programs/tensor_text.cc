#include "cli/programs/tensor_text.h"

#include <cmath>

#include "reader/attribute.h"

namespace nybble::cli {
namespace {

constexpr int64_t kMostShownWhole = 1000;
constexpr int64_t kEdge = 3;

std::string element_text(const Tensor& tensor, int64_t index) {
  if (is_float(tensor.shape.type) && !std::isfinite(tensor.number(index))) {
    return std::isnan(tensor.number(index)) ? "nan" : fmt::format("{}", tensor.number(index));
  }
  return reader::element_literal(tensor, index);
}

void append_axis(const Tensor& tensor, int axis, int64_t outer, std::string& text) {
  const Shape& shape = tensor.shape;
  if (axis == shape.rank()) {
    text += element_text(tensor, outer);
    return;
  }
  const int64_t size = shape.dims[axis];
  const std::string separator =
      axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) text += separator;
    if (i == kEdge && size > 2 * kEdge && shape.count() > kMostShownWhole) {
      text += "..." + separator;
      i = size - kEdge;
    }
    append_axis(tensor, axis + 1, outer * size + i, text);
  }
  text += ']';
}

}  // namespace

std::string tensor_text(const Tensor& tensor) {
  if (tensor.shape.type == ElementType::Token) return "token";
  std::string text = to_string(tensor.shape) + (tensor.shape.rank() > 1 ? "\n" : " ");
  if (tensor.shape.count() == 0) return text + "[]";
  append_axis(tensor, 0, 0, text);
  return text;
}

}  // namespace nybble::cli
