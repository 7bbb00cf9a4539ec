#pragma once

#include "ir/builder.h"
#include "ir/pieces.h"

namespace nybble::opt::attention {

// `body` gives a piece's part of each result, which gains an axis for the pieces.
inline ir::Values in_pieces(
    ir::Builder& builder, int64_t pieces, const ir::Values& operands,
    FunctionRef<ir::Values(ir::Builder&, ir::Value piece, const ir::Values&)> body) {
  std::vector<Shape> parameters = ir::shapes_of(operands);
  parameters.insert(parameters.begin(), {ElementType::I32, {}});
  const ir::Region region =
      ir::make_region(parameters, [&](ir::Builder& inner, const ir::Values& values) {
        inner.set_location(builder.location());
        return body(inner, values[0], {values.begin() + 1, values.end()});
      });
  ir::PiecesAttrs attrs{pieces, 1};
  std::vector<Shape> shapes;
  for (const ir::Value part : region->results) {
    shapes.push_back({part.type(), concat(Dims{pieces}, part.dims())});
    attrs.strides.push_back(part.count());
    attrs.sources.push_back(-1);
  }
  return builder.add({ir::Op::Pieces, operands, shapes, attrs, {region}});
}

}  // namespace nybble::opt::attention
