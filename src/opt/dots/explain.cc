#include "opt/dots/explain.h"

#include <algorithm>
#include <cstdio>

#include "ir/match.h"
#include "library/matmul/operands/formats.h"
#include "opt/dots/small_products.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

// Behind conversions and scalings of computed weights lies the step that is really in the way.
Value obstacle_in(Value array) {
  for (Value next = array;;) {
    next = ir::strip_reshapes(next);
    const Op op = next.op();
    const bool is_step = next.node->kind() == ir::OpKind::Elementwise || op == Op::Gather;
    if (!is_step || is_low_bit(next.type())) return array;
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

bool is_computed(Value values) {
  return values.node->kind() == ir::OpKind::Elementwise ||
         values.node->kind() == ir::OpKind::Movement;
}

std::string describe_operand(Value values, const library::Quantization& quantization, Value other) {
  const library::WeightFormat* format =
      library::find_format(values.type(), quantization.has_table());
  std::string text =
      format != nullptr ? describe(*format, values.type()) : to_string(values.type());
  // Activations may have come from a packed embedding.
  const bool meets_weights = is_low_bit(other.type()) && !is_computed(other);
  if (is_computed(values) && comes_from_low_bits(values) && !meets_weights) {
    text = fmt::format("NOT PACKED, written out as {} because {}", values.shape(),
                       why_not_in_place(*obstacle_in(values).node));
  }
  library::for_each_term(
      [&](library::TermInfo term, const std::optional<library::GroupLayout>& groups) {
        if (!groups) return;
        text += fmt::format(", {} {}", groups->layout.type, term.name);
        if (groups->gathered > 0) {
          text += fmt::format(" of {} groups", groups->gathered);
        } else if (term.span != library::Span::Weight) {
          text += fmt::format(" per {}x{}", groups->group, groups->depth_group);
        }
      },
      quantization);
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
  print(dot,
        fmt::format("left {}; right {}; method {}",
                    describe_operand(product.lhs_values, spec.lhs_quantization, product.rhs_values),
                    describe_operand(product.rhs_values, spec.rhs_quantization, product.lhs_values),
                    product.routine->method()));
}

void explain_fused(const ir::Node& dot) {
  print(dot, "fused into a generated kernel, as it is small, shallow or of two vectors");
}

}  // namespace nybble::opt::dots
