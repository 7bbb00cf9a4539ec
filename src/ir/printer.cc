#include "ir/printer.h"

#include "base/join.h"
#include "ir/devices.h"

namespace nybble::ir {
namespace {

std::string list(const Values& values, bool with_shapes) {
  return joined(values, ", ", [&](Value value) {
    return fmt::format("%{}{}", value.id(), with_shapes ? " " + to_string(value.shape()) : "");
  });
}

void print(const Graph& graph, const std::string& indent, std::string& text) {
  text += fmt::format("({}) {{\n", list(graph.parameters, true));
  const std::string inner = indent + "  ";
  for (const auto& node : graph.nodes) {
    if (node->op == Op::Parameter) continue;
    text += inner + to_string(*node);
    for (const Region& region : node->regions) {
      text += ' ';
      print(*region, inner, text);
    }
    if (const auto* call = node->attributes.find<PerDeviceAttrs>()) {
      text += ' ';
      print(*call->body, inner, text);
    }
    text += '\n';
  }
  text += fmt::format("{}return {}\n{}}}", inner, list(graph.results, false), indent);
}

}  // namespace

std::string to_string(const Node& node) {
  std::string text = node.shapes.empty() ? "" : list(node.results(), true) + " = ";
  text += info(node.op).name;
  if (!node.operands.empty()) text += " " + list(node.operands, false);
  if (node.attributes) text += " " + node.attributes.describe();
  return text;
}

std::string to_string(const Graph& graph) {
  std::string text;
  print(graph, "", text);
  return text + '\n';
}

}  // namespace nybble::ir
