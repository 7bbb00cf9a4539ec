#include "opt/attention/stored_matrices.h"

#include <algorithm>

#include "ir/canonical.h"
#include "ir/match.h"

namespace nybble::opt::attention {
namespace {

using ir::Op;
using ir::Value;

constexpr int kMostSteps = 5;

bool is_arithmetic(Op op) {
  return op == Op::Add || op == Op::Subtract || op == Op::Multiply || op == Op::Divide;
}

// Whether a value is narrower numbers, converted and then perhaps scaled or offset.
bool is_decoded(Value value, int steps_left) {
  value = ir::strip_reshapes(value);
  if (steps_left == 0 || (value.op() != Op::Convert && !is_arithmetic(value.op()))) return false;
  const ir::Values& operands = value.node->operands;
  if (value.op() == Op::Convert && bit_width(operands[0].type()) < bit_width(value.type()))
    return !is_packed(operands[0].type());
  const auto is_spread = [](Value x) {
    x = ir::strip_reshapes(x);
    return x.op() == Op::View && x.node->operands[0].count() < x.count();
  };
  const bool swaps = operands.size() == 2 && is_spread(operands[0]);
  return (operands.size() == 1 || is_spread(operands[swaps ? 0 : 1])) &&
         is_decoded(operands[swaps ? 1 : 0], steps_left - 1);
}

class Finder {
 public:
  Finder(Sweep& sweep, ScoreFlow& flow) : sweep_(sweep), flow_(flow), space_(sweep.space) {}

  std::optional<int> add(Input input) {
    input = behind_views(std::move(input));
    const ir::Node& node = *input.array.node;
    if (is_decoded(input.array, kMostSteps)) {
      Input decoded = input;
      decoded.step = &node;
      for (const Value operand : node.operands) {
        input.array = operand;
        const std::optional<int> index = add(input);
        if (!index) return std::nullopt;
        decoded.operands.push_back(*index);
      }
      decoded.array = sweep_.inputs[decoded.operands[0]].array;
      return sweep_.add_input(std::move(decoded));
    }
    if (node.op == Op::Gather) {
      if (std::optional<Input> chosen = behind_gather(input)) return sweep_.add_input(*chosen);
    }
    if (space_.is_step && (node.op == Op::View || node.op == Op::Gather)) return std::nullopt;
    return sweep_.add_input(std::move(input));
  }

 private:
  std::optional<Input> through(const Input& input, const ir::ViewAttrs& view, Value source) {
    const Dims& dims = input.array.dims();
    const std::optional<ir::ViewAttrs> both =
        ir::compose_views({input.access.offset, concat(input.access.strides, input.inner.strides)},
                          concat(space_.dims, input.inner.sizes), view, dims);
    // Heads that share keys may need an axis of their own.
    if (!both && space_.is_step) flow_.through(input.access, dims, view);
    if (!both) return std::nullopt;
    const auto inner = both->strides.begin() + std::ssize(space_.dims);
    Input behind{source,
                 {both->offset, {both->strides.begin(), inner}},
                 merge_axes(input.inner.sizes, {inner, both->strides.end()})};
    if (std::ranges::count(behind.inner.strides, 0) == std::ssize(behind.inner.strides))
      behind.inner = {{1}, {1}};
    return behind;
  }

  Input behind_views(Input input) {
    while (true) {
      input.array = ir::strip_reshapes(input.array);
      const ir::Node& node = *input.array.node;
      if (node.op != Op::View) return input;
      const std::optional<Input> behind =
          through(input, node.attrs<ir::ViewAttrs>(), node.operands[0]);
      if (!behind) return input;
      input = *behind;
    }
  }

  std::optional<Input> behind_gather(Input input) {
    const ir::Node& node = *input.array.node;
    const auto& gather = node.attrs<ir::GatherAttrs>();
    std::optional<Input> source = through(input, {0, gather.strides}, node.operands[0]);
    if (!source || source->inner.sizes.size() != 1 ||
        std::ranges::min(concat(source->access.strides, source->inner.strides)) < 0) {
      return std::nullopt;
    }
    std::vector<Input> indices;
    for (size_t i = 0; i < gather.ranges.size(); ++i) {
      input.array = node.operands[i + 1];
      const Input& index = indices.emplace_back(behind_views(input));
      if (product(index.inner.sizes) > 1 || space_.has_keys(index.access) ||
          space_.has_queries(index.access)) {
        return std::nullopt;
      }
    }
    for (size_t i = 0; i < indices.size(); ++i)
      source->shifts.push_back({sweep_.add_input(indices[i]), gather.ranges[i]});
    return source;
  }

  Sweep& sweep_;
  ScoreFlow& flow_;
  const ScoreSpace& space_;
};

}  // namespace

std::optional<int> add_matrix(Sweep& sweep, ScoreFlow& flow, const Input& operand) {
  if (!sweep.space.has_keys(operand.access)) return sweep.add_input(operand);
  const std::optional<int> index = Finder(sweep, flow).add(operand);
  // One that is the same for all features is left to the general case.
  const bool is_whole = index &&
                        product(sweep.inputs[*index].inner.sizes) == product(operand.inner.sizes) &&
                        sweep.space.has_keys(sweep.inputs[*index].access);
  return !index || is_whole ? index : sweep.add_input(operand);
}

}  // namespace nybble::opt::attention
