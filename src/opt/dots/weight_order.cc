#include "opt/dots/weight_order.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "base/walk.h"

namespace nybble::opt::dots {
namespace {

void reverse(const Space& space, int64_t axis, Access& access) {
  access.strides = space.strides(access);
  access.offset += access.strides[axis] * (space.axis(axis).size - 1);
  access.strides[axis] *= -1;
}

}  // namespace

std::optional<Access> follow_weights(Space& space, Operand& weights, Operand& other) {
  const Dims strides = space.strides(weights.values);
  Dims reversed_lines;
  const auto turn = [&](int64_t axis) {
    if (strides[axis] >= 0) return;
    for (Operand* operand : {&weights, &other}) {
      for (Access* array : operand->arrays()) reverse(space, axis, *array);
    }
    if (space.axis(axis).role != Role::Depth) reversed_lines.push_back(axis);
  };
  std::ranges::for_each(space.axes({Role::Depth}), turn);

  Dims order = space.result_axes();
  const auto is_line = [&](int64_t axis) {
    const auto is_indexed = [&](int64_t index) {
      return space.varies(space.axis(index).index, axis);
    };
    return strides[axis] != 0 && !space.varies(other.values, axis) &&
           std::ranges::none_of(space.axes({Role::Index}), is_indexed);
  };
  Dims lines = order;
  std::erase_if(lines, std::not_fn(is_line));
  Dims steps = strides;
  for (int64_t& step : steps) step = std::abs(step);
  std::ranges::sort(lines, {}, [&](int64_t axis) { return -steps[axis]; });
  if (merge_axes(space.sizes(lines), pick(steps, lines)).strides != Dims{1}) return std::nullopt;

  std::ranges::for_each(lines, turn);
  auto next = lines.begin();
  for (int64_t& axis : order) axis = is_line(axis) ? *next++ : axis;
  if (reversed_lines.empty() && order == space.result_axes()) return std::nullopt;
  space.order_result(order);
  Access result = space.result();
  for (const int64_t axis : reversed_lines) reverse(space, axis, result);
  return result;
}

}  // namespace nybble::opt::dots
