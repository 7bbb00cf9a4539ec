#include "runtime/oracle.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/core_attrs.h"
#include "ir/match.h"

namespace nybble::testing {
namespace {

using ir::Op;

Dims coordinates(int64_t flat, const Dims& dims) {
  Dims result(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; flat /= dims[axis]) result[axis] = flat % dims[axis];
  return result;
}

int64_t dot(const Dims& a, const Dims& b) {
  int64_t sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

int64_t elementwise(Op op, int64_t a, int64_t b, int64_t c) {
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Subtract:
      return a - b;
    case Op::Multiply:
      return a * b;
    case Op::Maximum:
      return std::max(a, b);
    case Op::Xor:
      return a ^ b;
    case Op::Less:
      return a < b ? 1 : 0;
    case Op::Select:
      return a != 0 ? b : c;
    case Op::Convert:
      return a;
    default:
      internal_error("the oracle lacks {}", info(op).name);
  }
}

int64_t combine(const ir::Node& node, int64_t a, int64_t b) {
  if (node.regions.empty()) return b;
  return wrap(elementwise(*ir::monoid_of(*node.regions[0]), a, b, 0), node.shape().type);
}

Numbers gathered_or_scattered(const ir::Node& node, const std::vector<Numbers>& in) {
  const auto* scatter = node.attributes.find<ir::ScatterAttrs>();
  const auto* gather = node.attributes.find<ir::GatherAttrs>();
  const auto& ranges = gather != nullptr ? gather->ranges : scatter->ranges;
  const Dims& dims = gather != nullptr ? node.shape().dims : node.operands[1].dims();
  Numbers out = gather != nullptr ? Numbers(product(dims)) : in[0];
  for (int64_t i = 0; i < product(dims); ++i) {
    int64_t position =
        dot(coordinates(i, dims), gather != nullptr ? gather->strides : scatter->strides);
    bool in_range = true;
    for (size_t k = 0; k < ranges.size(); ++k) {
      const int64_t index = in[in.size() - ranges.size() + k][i];
      in_range &= index >= 0 && index <= ranges[k].limit;
      position += std::clamp<int64_t>(index, 0, ranges[k].limit) * ranges[k].stride;
    }
    if (gather != nullptr) {
      out[i] = in[0][position];
    } else if (in_range || scatter->clamps) {
      out[position] = combine(node, out[position], in[1][i]);
    }
  }
  return out;
}

Numbers assembled(const ir::Node& node, const std::vector<Numbers>& in) {
  const Dims& dims = node.shape().dims;
  const auto* pad = node.attributes.find<ir::PadAttrs>();
  Numbers out(product(dims), pad != nullptr ? in[1][0] : 0);
  Dims low = pad != nullptr ? pad->low : Dims(dims.size());
  for (size_t part = 0; part < (pad != nullptr ? 1 : in.size()); ++part) {
    const Dims& sizes = node.operands[part].dims();
    for (int64_t i = 0; i < product(sizes); ++i) {
      Dims at = coordinates(i, sizes);
      for (size_t d = 0; d < at.size(); ++d)
        at[d] = low[d] + at[d] * (pad != nullptr ? pad->interior[d] + 1 : 1);
      out[dot(at, row_major_strides(dims))] = in[part][i];
    }
    if (pad == nullptr)
      low[node.attrs<ir::AxisAttrs>().axis] += sizes[node.attrs<ir::AxisAttrs>().axis];
  }
  return out;
}

Numbers folded(const ir::Node& node, const std::vector<Numbers>& in) {
  const Dims& dims = node.operands[0].dims();
  const auto* cumulate = node.attributes.find<ir::CumulateAttrs>();
  const Dims kept =
      other_axes(static_cast<int>(dims.size()),
                 cumulate != nullptr ? Dims{cumulate->axis} : node.attrs<ir::ReduceAttrs>().axes);
  Numbers totals(product(pick(dims, kept)), node.op == Op::SumProducts ? 0 : in[1][0]);
  Numbers running(product(dims));
  for (int64_t step = 0; step < product(dims); ++step) {
    const int64_t i = cumulate != nullptr && cumulate->reverse ? product(dims) - 1 - step : step;
    int64_t& total =
        totals[dot(pick(coordinates(i, dims), kept), row_major_strides(pick(dims, kept)))];
    running[i] = total = node.op == Op::SumProducts
                             ? wrap(total + in[0][i] * in[1][i], node.shape().type)
                             : combine(node, total, in[0][i]);
  }
  return cumulate != nullptr ? running : totals;
}

Numbers single_result(const ir::Node& node, std::vector<Numbers> in) {
  if (node.op == Op::Reshape) return in[0];
  if (node.op == Op::Gather || node.op == Op::Scatter) return gathered_or_scattered(node, in);
  if (node.op == Op::Pad || node.op == Op::Concatenate) return assembled(node, in);
  if (node.kind() == ir::OpKind::Nest) return folded(node, in);
  Numbers out(node.shape().count());
  in.resize(3, out);
  for (int64_t i = 0; i < out.size(); ++i) {
    if (const auto* view = node.attributes.find<ir::ViewAttrs>()) {
      out[i] = in[0][view->offset + dot(coordinates(i, node.shape().dims), view->strides)];
    } else if (node.kind() == ir::OpKind::Source) {
      out[i] = node.op == Op::Iota ? i : ir::constant_of(node.result())->integer(i);
    } else {
      out[i] = wrap(elementwise(node.op, in[0][i], in[1][i], in[2][i]), node.shape().type);
    }
  }
  return out;
}

std::vector<Numbers> results_of(const ir::Node& node, std::vector<Numbers> in) {
  if (node.op == Op::Case) {
    const size_t branch = std::min<size_t>(in[0][0], node.regions.size() - 1);
    return evaluate(*node.regions[branch], {in.begin() + 1, in.end()});
  }
  if (node.op != Op::While) return {single_result(node, std::move(in))};
  while (evaluate(*node.regions[0], in)[0][0] != 0)
    std::ranges::move(evaluate(*node.regions[1], in), in.begin());
  in.resize(node.shapes.size());
  return in;
}

}  // namespace

int64_t wrap(int64_t value, ElementType type) {
  return decode_integer(value & low_mask(bit_width(type)), type);
}

std::vector<Numbers> evaluate(const ir::Graph& graph, const std::vector<Numbers>& arguments) {
  std::vector<Numbers> values(graph.value_count);
  const auto numbers_of = [&](const ir::Values& wanted) {
    std::vector<Numbers> numbers;
    numbers.reserve(wanted.size());
    for (const ir::Value value : wanted) numbers.push_back(values[value.id()]);
    return numbers;
  };
  for (size_t i = 0; i < arguments.size(); ++i) values[graph.parameters[i].id()] = arguments[i];
  for (const auto& node : graph.nodes) {
    if (node->op == Op::Parameter) continue;
    std::ranges::move(results_of(*node, numbers_of(node->operands)),
                      values.begin() + node->first_value_id);
  }
  return numbers_of(graph.results);
}

}  // namespace nybble::testing
