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
constexpr int64_t kLeastTrips = 8;

// The position of such a matrix among `fixed`, if it is the dot's first operand.
std::optional<size_t> find_matrix(const ir::Node& node, std::span<const Value> fixed) {
  if (node.op != Op::Dot) return std::nullopt;
  const auto& attrs = node.attrs<ir::DotAttrs>();
  const Value matrix = node.operands[0];
  const size_t position = std::ranges::find(fixed, matrix) - fixed.begin();
  if (position == fixed.size() || matrix.rank() != 2 || node.shape().rank() != 2 ||
      !attrs.lhs_batch.empty() || attrs.lhs_contracting != Dims{1} || !is_float(matrix.type()) ||
      bit_width(matrix.type()) < 32 || matrix.shape().bytes() > kMostBytes) {
    return std::nullopt;
  }
  const Dims& dims = node.shape().dims;
  return dims[0] >= kLanes && dims[1] > 1 && dims[1] < kLanes ? std::optional(position)
                                                              : std::nullopt;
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
        const auto& attrs = dot.attrs<ir::DotAttrs>();
        const Value product =
            ir::dot(inner, dot.operands[1], parameters[places.at(*position)],
                    {{}, {}, attrs.rhs_contracting, {0}, attrs.highest}, dot.shape().type);
        return Values{inner.transpose(product, {1, 0})};
      };
      return ir::rewrite_into(inner, *region, old, swap);
    };
    region = ir::make_region(ir::shapes_of(loop.operands), build);
  }
  const std::optional<Values> tidied = tidy_loop(builder, loop);
  return tidied ? tidied : builder.add(std::move(loop));
}

}  // namespace nybble::opt::dots
