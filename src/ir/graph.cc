#include "ir/graph.h"

namespace nybble::ir {

Values Node::results() const {
  Values values;
  values.reserve(shapes.size());
  for (int i = 0; i < shapes.size(); ++i) values.push_back(result(i));
  return values;
}

std::vector<Shape> shapes_of(const Values& values) {
  std::vector<Shape> shapes;
  shapes.reserve(values.size());
  for (const Value value : values) shapes.push_back(value.shape());
  return shapes;
}

bool contains(const Graph& graph, FunctionRef<bool(const Node&)> matches) {
  for (const auto& node : graph.nodes) {
    if (matches(*node)) return true;
    for (const Region& region : node->regions) {
      if (contains(*region, matches)) return true;
    }
  }
  return false;
}

bool contains(const Graph& graph, Op op) {
  return contains(graph, [op](const Node& node) { return node.op == op; });
}

int64_t total_bytes(const Values& values) {
  int64_t bytes = 0;
  for (const Value value : values) bytes += value.shape().bytes();
  return bytes;
}

}  // namespace nybble::ir
