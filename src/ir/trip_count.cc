#include "ir/trip_count.h"

#include <algorithm>

#include "base/scalar.h"
#include "ir/match.h"

namespace nybble::ir {

std::optional<int64_t> trip_count(const Node& loop) {
  const Graph& condition = *loop.regions[0];
  const Graph& body = *loop.regions[1];
  const Node& test = *condition.results[0].node;
  if (test.op != Op::Less || !is_signed(test.operands[0].type())) return std::nullopt;
  const size_t counter =
      std::ranges::find(condition.parameters, test.operands[0]) - condition.parameters.begin();
  if (counter >= body.results.size()) return std::nullopt;
  const Node& next = *body.results[counter].node;
  if (next.op != Op::Add || next.operands[0] != body.parameters[counter] ||
      splat_bits(next.operands[1]) != 1) {
    return std::nullopt;
  }
  const std::optional<uint64_t> first = splat_bits(loop.operands[counter]);
  const std::optional<uint64_t> limit = splat_bits(test.operands[1]);
  const ElementType type = next.shape().type;
  int64_t trips = 0;
  if (!first || !limit ||
      __builtin_sub_overflow(decode_integer(*limit, type), decode_integer(*first, type), &trips)) {
    return std::nullopt;
  }
  return std::max<int64_t>(trips, 0);
}

}  // namespace nybble::ir
