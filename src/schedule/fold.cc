#include "schedule/fold.h"

#include <algorithm>
#include <unordered_set>

#include "base/float_mode.h"
#include "ir/builder.h"
#include "ir/match.h"
#include "kernel/interpreter/interpreter.h"
#include "schedule/schedule.h"

namespace nybble::schedule {
namespace {

constexpr int64_t kMaxElements = 1 << 12;
constexpr size_t kMaxNodes = 1000;

bool is_evaluable(const ir::Node& node) {
  const bool is_generated = node.op != ir::Op::Parameter && node.op != ir::Op::Reinterpret &&
                            node.kind() != ir::OpKind::Control && node.kind() != ir::OpKind::Opaque;
  return is_generated && std::ranges::all_of(node.shapes, [](const Shape& shape) {
           return shape.count() <= kMaxElements && !is_complex(shape.type);
         });
}

// A graph of just the value and what it depends on.
ir::Region extract(ir::Value value) {
  std::vector<const ir::Node*> nodes = {value.node};
  std::unordered_set<const ir::Node*> seen = {value.node};
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_evaluable(*nodes[i]) || nodes.size() > kMaxNodes) return nullptr;
    for (const ir::Value operand : nodes[i]->operands) {
      if (seen.insert(operand.node).second) nodes.push_back(operand.node);
    }
  }
  std::ranges::sort(nodes, {}, &ir::Node::id);

  ir::Builder builder;
  std::unordered_map<const ir::Node*, ir::Values> copies;
  for (const ir::Node* node : nodes) {
    ir::Node draft = *node;
    for (ir::Value& operand : draft.operands) operand = copies[operand.node][operand.index];
    copies[node] = builder.add(std::move(draft));
  }
  return builder.finish({copies[value.node][value.index]});
}

}  // namespace

std::optional<Tensor> evaluate_constant(ir::Value value) {
  if (const Tensor* constant = ir::constant_of(value)) return *constant;
  const ir::Region graph = extract(value);
  if (!graph) return std::nullopt;

  const IeeeFloatMode mode;
  const Schedule schedule = make_schedule(graph, {.optimize = false});
  std::vector<Memory> arrays(graph->value_count);
  for (const auto& node : graph->nodes) {
    if (const Tensor* constant = ir::constant_of(node->result()))
      arrays[node->first_value_id] = constant->memory;
  }
  for (const ScheduledTask& task : schedule.tasks) {
    std::vector<std::byte*> arguments;
    for (const ir::Value input : task.fusion->fusion().inputs)
      arguments.push_back(arrays[input.id()].data());
    const ir::Values targets = task.updated();
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      const Shape& shape = task.outputs[i].shape();
      Memory& output = arrays[task.outputs[i].id()];
      output = targets.empty() ? Tensor::zeros(shape).memory
                               : Memory::copy_of(arrays[targets[i].id()].data(), shape.bytes());
      arguments.push_back(output.data());
    }
    for (const kernel::FusedCode& part : task.fusion->generate()) {
      kernel::Interpreter(part.code).run(arguments.data(), 0, part.units);
    }
  }
  return Tensor{value.shape(), arrays[schedule.results[0].id()]};
}

}  // namespace nybble::schedule
