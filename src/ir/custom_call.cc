#include "ir/custom_call.h"

#include <algorithm>

namespace nybble::ir {
namespace {

// Keeps names and strings on one line, and apart from what surrounds them.
std::string escaped(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    result += std::isalnum(c) != 0 || c == '_' || c == '.' ? std::string(1, static_cast<char>(c))
                                                           : fmt::format("%{:02x}", c);
  }
  return result;
}

std::string describe_all(const std::vector<CallAttribute>& attributes) {
  std::string text = "{";
  for (const CallAttribute& attribute : attributes) {
    text += fmt::format("{}{}=", text.size() > 1 ? " " : "", escaped(attribute.name));
    if (attribute.kind == CallAttribute::Kind::String) {
      text += fmt::format("\"{}\"", escaped(attribute.text));
    } else if (attribute.kind == CallAttribute::Kind::Dictionary) {
      text += describe_all(attribute.entries);
    } else {
      text += to_string(attribute.tensor.shape);
      for (int64_t i = 0; i < attribute.tensor.shape.count(); ++i) {
        text += fmt::format(",{:#x}", attribute.tensor.bits(i));
      }
    }
  }
  return text + "}";
}

bool have_sizes(const std::vector<Shape>& shapes, const std::vector<Dims>& dims) {
  return std::ranges::equal(shapes, dims, [](const Shape& shape, const Dims& logical) {
    return std::ranges::is_permutation(shape.dims, logical);
  });
}

}  // namespace

std::string ForeignCallAttrs::describe() const {
  std::string text =
      fmt::format("{} {} aliases={}", escaped(target), describe_all(attributes), aliases);
  if (convention != Convention::Typed) {
    text += fmt::format(" api_version={} \"{}\"", static_cast<int>(convention), escaped(opaque));
  }
  if (partition) text += fmt::format(" on={}", *partition);
  for (const Dims& dims : operand_dims) text += fmt::format(" {}", dims);
  text += " ->";
  for (const Dims& dims : result_dims) text += fmt::format(" {}", dims);
  return text;
}

void ForeignCallAttrs::verify(const Node& node) const {
  require(have_sizes(shapes_of(node.operands), operand_dims) &&
              have_sizes(node.shapes, result_dims) && aliases.size() == node.shapes.size(),
          "the operands and results do not match their layouts");
  for (size_t i = 0; i < aliases.size(); ++i) {
    const int64_t operand = aliases[i];
    if (operand == -1) continue;
    require(operand >= 0 && operand < std::ssize(node.operands) &&
                node.operands[operand].shape().bytes() == node.shapes[i].bytes() &&
                std::ranges::count(aliases, operand) == 1,
            "result {} cannot alias operand {}", i, operand);
  }
}

}  // namespace nybble::ir
