#include "opt/dots/loop_matrices.h"

#include <algorithm>
#include <map>

#include "ir/dot.h"
#include "ir/rewrite.h"
#include "ir/trip_count.h"
#include "opt/tidy_loop.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kLanes = 16;
constexpr int64_t kMostBytes = 128 << 10;
constexpr int64_t kLeastTrips = 4;

// The operand of a dot that is such a matrix.
std::optional<int> find_side(const ir::Node& node) {
  if (node.op != Op::Dot || node.shape().rank() != 2) return std::nullopt;
  const auto& attrs = node.attrs<ir::DotAttrs>();
  const Dims& dims = node.shape().dims;
  const int side = dims[1] < kLanes ? 0 : 1;
  const Value matrix = node.operands[side];
  const int64_t others = dims[1 - side];
  const bool suits = matrix.rank() == 2 && attrs.lhs_batch.empty() &&
                     (side == 0 ? attrs.lhs_contracting : attrs.rhs_contracting) == Dims{1} &&
                     is_float(matrix.type()) && bit_width(matrix.type()) >= 32 &&
                     matrix.shape().bytes() <= kMostBytes && dims[side] >= kLanes && others > 1;
  return suits ? std::optional(side) : std::nullopt;
}

// Its position among `fixed`.
std::optional<size_t> find_matrix(const ir::Node& node, std::span<const Value> fixed) {
  const std::optional<int> side = find_side(node);
  if (!side) return std::nullopt;
  const size_t position = std::ranges::find(fixed, node.operands[*side]) - fixed.begin();
  return position < fixed.size() ? std::optional(position) : std::nullopt;
}

Value dot_with_transpose(ir::Builder& builder, const ir::Node& dot, Value transposed) {
  const auto& attrs = dot.attrs<ir::DotAttrs>();
  const bool is_left = find_side(dot) == 0;
  const Dims& contracting = is_left ? attrs.rhs_contracting : attrs.lhs_contracting;
  const Value product = ir::dot(builder, dot.operands[is_left ? 1 : 0], transposed,
                                {{}, {}, contracting, {0}, attrs.highest}, dot.shape().type);
  return is_left ? builder.transpose(product, {1, 0}) : product;
}

}  // namespace

std::optional<Values> transpose_before_loop(ir::Builder& builder, const ir::Node& draft) {
  if (draft.op != Op::While || ir::trip_count(draft).value_or(kLeastTrips) < kLeastTrips)
    return std::nullopt;
  const ir::Graph& body = *draft.regions[1];
  const size_t carried = draft.shapes.size();
  ir::Node loop = draft;
  std::map<size_t, size_t> places;
  for (const auto& node : body.nodes) {
    const auto position = find_matrix(*node, std::span(body.parameters).subspan(carried));
    if (position && places.emplace(*position, loop.operands.size()).second)
      loop.operands.push_back(builder.transpose(draft.operands[carried + *position], {1, 0}));
  }
  if (places.empty()) return std::nullopt;
  for (ir::Region& region : loop.regions) {
    const auto build = [&](ir::Builder& inner, const Values& parameters) {
      const Values old(parameters.begin(), parameters.begin() + draft.operands.size());
      const auto swap = [&](ir::Builder& /*inner*/, const ir::Node& dot) -> std::optional<Values> {
        const auto position = find_matrix(dot, std::span(old).subspan(carried));
        if (!position || !places.contains(*position)) return std::nullopt;
        return Values{dot_with_transpose(inner, dot, parameters[places.at(*position)])};
      };
      return ir::rewrite_into(inner, *region, old, swap);
    };
    region = ir::make_region(ir::shapes_of(loop.operands), build);
  }
  const std::optional<Values> tidied = tidy_loop(builder, loop);
  return tidied ? tidied : builder.add(std::move(loop));
}

}  // namespace nybble::opt::dots
