#include "kernel/nest/index_maps.h"

#include "ir/core_attrs.h"

namespace nybble::kernel {
namespace {

// Adds a condition unless ranges decide it. False if it never holds.
bool constrain(IndexSpace& space, const Index& index, int64_t extent, Piece& piece) {
  const auto [least, most] = space.range(index);
  if (most < 0 || least >= extent) return false;
  if (least < 0 || most >= extent) piece.conditions.push_back({index, extent});
  return true;
}

// The element of `source` at `flat` in an array of `dims` that holds it from `low` on, with its
// elements `interior` apart.
std::optional<Piece> embedded(IndexSpace& space, const Index& flat, const Dims& dims,
                              ir::Value source, const Dims& low, const Dims& interior) {
  Piece piece{source};
  const Dims& sizes = source.dims();
  int64_t unit = 1;
  int64_t source_unit = 1;
  for (int axis = source.rank() - 1; axis >= 0; --axis) {
    int64_t extent = dims[axis];
    int64_t size = sizes[axis];
    Index position;
    if (size == extent) {
      // Axes that are not padded act as one, which keeps their loops merged.
      for (; axis > 0 && sizes[axis - 1] == dims[axis - 1]; --axis) size = extent *= dims[axis - 1];
      position = space.modulo(space.divide(flat, unit), extent);
    } else {
      const int64_t pitch = interior[axis] + 1;
      const Index offset = space.modulo(space.divide(flat, unit), extent) + -low[axis];
      position = space.divide(offset, pitch);
      if (!constrain(space, position, size, piece) ||
          !constrain(space, space.modulo(offset, pitch), 1, piece)) {
        return std::nullopt;
      }
      position = space.guard(position, size);
    }
    piece.index = piece.index + position * source_unit;
    unit *= extent;
    source_unit *= size;
  }
  return piece;
}

}  // namespace

Index strided_position(IndexSpace& space, const Index& flat, const Dims& dims,
                       const Dims& strides) {
  Index position;
  int64_t unit = 1;
  for (int axis = static_cast<int>(dims.size()) - 1; axis >= 0; --axis) {
    if (dims[axis] == 1) continue;
    const int64_t stride = strides[axis];
    int64_t extent = dims[axis];
    for (; axis > 0 && (dims[axis - 1] == 1 || strides[axis - 1] == stride * extent); --axis) {
      extent *= dims[axis - 1];
    }
    if (stride != 0) position = position + space.modulo(space.divide(flat, unit), extent) * stride;
    unit *= extent;
  }
  return position;
}

std::vector<Piece> pieces_of(IndexSpace& space, const ir::Node& node, const Index& flat) {
  const Dims& dims = node.shape().dims;
  if (node.op == ir::Op::View) {
    const auto& view = node.attrs<ir::ViewAttrs>();
    return {{node.operands[0], strided_position(space, flat, dims, view.strides) + view.offset}};
  }

  std::vector<Piece> pieces;
  if (node.op == ir::Op::Pad) {
    const auto& pad = node.attrs<ir::PadAttrs>();
    if (auto piece = embedded(space, flat, dims, node.operands[0], pad.low, pad.interior)) {
      pieces.push_back(*std::move(piece));
    }
    if (pieces.empty() || !pieces[0].conditions.empty()) pieces.push_back({node.operands[1]});
    return pieces;
  }

  const int64_t axis = node.attrs<ir::AxisAttrs>().axis;
  Dims low(dims.size());
  for (const ir::Value part : node.operands) {
    if (auto piece = embedded(space, flat, dims, part, low, Dims(dims.size()))) {
      pieces.push_back(*std::move(piece));
    }
    low[axis] += part.dims()[axis];
  }
  return pieces;
}

std::vector<Index> reduced_elements(IndexSpace& space, const ir::Node& node, const Index& flat) {
  const Dims& dims = node.operands[0].dims();
  const Dims& axes = node.attrs<ir::ReduceAttrs>().axes;
  const Dims strides = row_major_strides(dims);
  const Dims kept = other_axes(static_cast<int>(dims.size()), axes);
  const Index first = strided_position(space, flat, pick(dims, kept), pick(strides, kept));
  const Dims window = pick(dims, axes);
  std::vector<Index> elements;
  elements.reserve(product(window));
  for (int64_t i = 0; i < product(window); ++i) {
    elements.push_back(first + strided_position(space, {i}, window, pick(strides, axes)));
  }
  return elements;
}

}  // namespace nybble::kernel
