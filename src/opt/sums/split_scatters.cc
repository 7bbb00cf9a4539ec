#include "opt/sums/split_scatters.h"

#include <algorithm>
#include <bit>

#include "ir/match.h"
#include "ir/rewrite.h"
#include "ir/scatter.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kLeastPieceUpdates = 16384;
constexpr int64_t kMostPieces = 64;
constexpr int64_t kMostBytes = 16 << 20;  // Of all their targets.

// Along the first axis of the updates. 1 or less leaves it whole.
int64_t piece_count(const Node& node) {
  if (node.op != Op::Scatter || node.shapes.size() != 1 || node.regions.empty() ||
      bit_width(node.shape().type) < 32 || !ir::monoid_of(*node.regions[0])) {
    return 1;
  }
  const auto& attrs = node.attrs<ir::ScatterAttrs>();
  const Value updates = ir::ScatterOperands(node).updates[0];
  if (updates.rank() == 0 || attrs.strides[0] != 0 || attrs.windows_overlap) return 1;
  // Clearing and reading an element costs a fraction of an update, but a row is updated in vectors.
  const bool has_rows = ir::window_count(attrs, updates.dims()) * 8 <= updates.count();
  const int64_t most = std::min({updates.count() / node.shape().count() / (has_rows ? 8 : 2),
                                 updates.count() / kLeastPieceUpdates, updates.dims()[0],
                                 kMostBytes / node.shape().bytes(), kMostPieces});
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
}

std::optional<Values> split(Builder& builder, const Node& node) {
  const int64_t pieces = piece_count(node);
  if (pieces <= 1) return std::nullopt;
  const Op monoid = *ir::monoid_of(*node.regions[0]);
  const Shape& shape = node.shape();
  Dims dims = ir::ScatterOperands(node).dims();
  const int64_t all = dims[0];
  dims[0] /= pieces;
  const int64_t even = dims[0] * pieces;

  Node most = node;
  Node rest = node;
  for (size_t i = 1; i < node.operands.size(); ++i) {
    most.operands[i] = builder.reshape(builder.slice_axis(node.operands[i], 0, 0, even),
                                       concat(Dims{pieces}, dims));
    rest.operands[i] = builder.slice_axis(node.operands[i], 0, even, all);
  }
  ir::ScatterAttrs attrs = node.attrs<ir::ScatterAttrs>();
  attrs.strides.insert(attrs.strides.begin(), shape.count());
  most.attributes = std::move(attrs);
  most.shapes[0].dims.insert(most.shapes[0].dims.begin(), pieces);
  const uint64_t identity = ir::identity_bits(monoid, shape.type);
  most.operands[0] = builder.splat_bits(most.shape(), identity);
  const Value totals =
      builder.reduce(builder.add(std::move(most)), {builder.splat_bits({shape.type, {}}, identity)},
                     {{0}}, node.regions[0])[0];
  rest.operands[0] = builder.binary(monoid, node.operands[0], totals);
  return builder.add(std::move(rest));
}

}  // namespace

ir::Region split_scatters(const ir::Region& graph, const Settings& /*settings*/) {
  const auto is_long = [](const Node& node) { return piece_count(node) > 1; };
  return ir::contains(*graph, is_long) ? ir::rewrite(*graph, split) : graph;
}

}  // namespace nybble::opt
