#include "opt/dots/explain.h"

#include <algorithm>
#include <cstdio>
#include <unordered_set>

#include "ir/match.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

// Whether an array is computed element by element from low-bit data of about its size.
bool comes_from_low_bits(Value array) {
  constexpr size_t kMostVisits = 64;
  ir::Values pending = {array};
  std::unordered_set<const ir::Node*> seen;
  while (!pending.empty() && seen.size() < kMostVisits) {
    const Value value = pending.back();
    pending.pop_back();
    if (value.count() * 8 < array.count() || !seen.insert(value.node).second) continue;
    const bool unpacks =
        value.op() == Op::ShiftRightLogical || value.op() == Op::ShiftRightArithmetic;
    if (unpacks || (value != array && is_low_bit(value.type()))) return true;
    const ir::OpKind kind = value.node->kind();
    if (kind == ir::OpKind::Elementwise || kind == ir::OpKind::Alias ||
        kind == ir::OpKind::Movement) {
      pending.insert(pending.end(), value.node->operands.begin(), value.node->operands.end());
    }
  }
  return false;
}

// Behind conversions and scalings of computed weights lies the step that is really in the way.
Value obstacle_in(Value array) {
  for (Value next = array;;) {
    next = ir::strip_reshapes(next);
    const Op op = next.op();
    const bool is_computed = next.node->kind() == ir::OpKind::Elementwise || op == Op::Gather;
    if (!is_computed || is_low_bit(next.type())) return array;
    if (op != Op::Convert) array = next;
    const bool is_scaling = (op == Op::Multiply || op == Op::Subtract) &&
                            ir::strip_reshapes(next.node->operands[1]).op() == Op::View;
    if (op != Op::Convert && !is_scaling) return array;
    next = next.node->operands[0];
  }
}

std::string why_not_in_place(const ir::Node& node) {
  switch (node.op) {
    case Op::View:
      return "its view does not divide into whole rows and groups";
    case Op::Gather:
      return "it gathers less than a whole matrix for each index";
    case Op::Add:
    case Op::Subtract:
    case Op::Multiply:
    case Op::Divide:
      return fmt::format(
          "its {} is not a step of (weights - zero) * scale + bias, with one number for each group",
          info(node.op).name);
    default:
      return fmt::format("it passes through {}", info(node.op).name);
  }
}

std::string describe_operand(Value values, const library::Quantization& quantization) {
  const ir::OpKind kind = values.node->kind();
  const bool is_computed = kind == ir::OpKind::Elementwise || kind == ir::OpKind::Movement;
  std::string text = to_string(values.type());
  if (is_computed && comes_from_low_bits(values)) {
    text = fmt::format("NOT PACKED, written out as {} because {}", values.shape(),
                       why_not_in_place(*obstacle_in(values).node));
  } else if (is_low_bit(values.type())) {
    text = "packed " + text;
  }
  if (quantization.has_table) text += " through a table";
  for (const auto& [name, groups] : {std::pair("zero", &quantization.zero),
                                     {"scale", &quantization.scale},
                                     {"bias", &quantization.bias},
                                     {"factor", &quantization.factor}}) {
    if (!*groups) continue;
    text += fmt::format(", {} {} per {}x{}", (*groups)->layout.type, name, (*groups)->group,
                        (*groups)->depth_group);
  }
  return text;
}

void print(const ir::Node& dot, const std::string& what) {
  std::string place = dot.location ? " at " + *dot.location : "";
  std::ranges::replace_if(place, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  const std::string line = fmt::format("nybble: dot of {} and {}{}: {}\n", dot.operands[0].shape(),
                                       dot.operands[1].shape(), place, what);
  std::fputs(line.c_str(), stderr);
}

}  // namespace

void explain_product(const ir::Node& dot, const Product& product) {
  const library::MatmulSpec& spec = product.routine->spec();
  print(dot, fmt::format("left {}; right {}; method {}",
                         describe_operand(product.lhs_values, spec.lhs_quantization),
                         describe_operand(product.rhs_values, spec.rhs_quantization),
                         product.routine->method()));
}

void explain_fused(const ir::Node& dot) {
  print(dot, "fused into a generated kernel, as it is tiny, an outer product or of two vectors");
}

}  // namespace nybble::opt::dots
