#include "schedule/schedule.h"

#include "base/join.h"
#include "ir/builder.h"
#include "ir/devices.h"
#include "ir/match.h"
#include "ir/pieces.h"
#include "schedule/fuse.h"
#include "schedule/order.h"
#include "schedule/side_by_side.h"
#include "schedule/tile.h"
#include "schedule/tile_memory.h"

namespace nybble::schedule {
namespace {

using ir::Op;

ir::Region loop_step(const ir::Node& loop) {
  const ir::Graph& body = *loop.regions[1];
  return ir::make_region(ir::shapes_of(body.parameters),
                         [&](ir::Builder& builder, const ir::Values& parameters) {
                           ir::Values results = builder.inline_graph(body, parameters);
                           ir::Values next = parameters;
                           std::ranges::copy(results, next.begin());
                           results.push_back(builder.inline_graph(*loop.regions[0], next)[0]);
                           return results;
                         });
}

void plan_lifetimes(Schedule& schedule) {
  std::vector<bool> read_later(schedule.graph->value_count);
  std::vector<int> uses(schedule.graph->value_count);
  for (const ir::Value result : schedule.results) read_later[result.id()] = true;
  for (auto end = schedule.tasks.end(); end != schedule.tasks.begin();) {
    auto begin = end - 1;
    while (begin != schedule.tasks.begin() && begin[-1].is_beside_next) --begin;
    const std::span group(begin, end);
    end = begin;
    ir::Values& released = group.back().released;
    for (const ScheduledTask& task : group) {
      for (const ir::Value output : task.outputs) {
        if (!read_later[output.id()]) released.push_back(output);
      }
      for (const ir::Value input : task.inputs) ++uses[input.id()];
    }
    for (ScheduledTask& task : group) {
      for (const ir::Value input : task.inputs) {
        task.consumes.push_back(!read_later[input.id()] && uses[input.id()] == 1 &&
                                input.op() != Op::Constant);
      }
      for (const ir::Value input : task.inputs) {
        if (!read_later[input.id()] && input.op() != Op::Constant) released.push_back(input);
        read_later[input.id()] = true;
        uses[input.id()] = 0;
      }
    }
  }
}

std::string list(const ir::Values& values) {
  return joined(values, ", ", [](ir::Value x) { return fmt::format("%{} {}", x.id(), x.shape()); });
}

void print(const Schedule& schedule, const std::string& indent, std::string& text);

void print(const ScheduledTask& task, const std::string& indent, std::string& text) {
  text +=
      fmt::format("{}{} = {}({})", indent, list(task.outputs), name_of(task), list(task.inputs));
  for (const Schedule& region : task.regions) {
    text += ' ';
    print(region, indent, text);
  }
  if (task.is_beside_next) text += " beside the next";
  if (task.is_epilogue) text += " on each tile of that";
  text += task.tiling.tiles > 1 ? fmt::format(" in {} tiles\n", task.tiling.tiles) : "\n";
  for (const ScheduledTask& stage : task.stages) print(stage, indent + "  ", text);
}

void print(const Schedule& schedule, const std::string& indent, std::string& text) {
  text += fmt::format("({}) {{\n", list(schedule.graph->parameters));
  for (const ScheduledTask& task : schedule.tasks) print(task, indent + "  ", text);
  text += fmt::format("{}  return {}\n{}}}", indent, list(schedule.results), indent);
}

}  // namespace

bool ScheduledTask::may_replace(size_t input, size_t output) const {
  if (kind == Tiled) return chain_may_replace(*this, inputs[input], outputs[output]);
  if (const auto* pieces = node->attributes.find<ir::PiecesAttrs>())
    return pieces->sources[output] == static_cast<int64_t>(input);
  return fusion && !fusion->is_scatter() &&
         fusion->may_replace(static_cast<int>(input), static_cast<int>(output));
}

Schedule make_schedule(const ir::Region& graph, const Settings& settings) {
  Schedule schedule{graph};
  for (const ir::Value result : graph->results)
    schedule.results.push_back(ir::strip_reshapes(result));
  for (Task& ordered : order_tasks(*graph, fuse(*graph, settings.optimize))) {
    ScheduledTask& task = schedule.tasks.emplace_back(ScheduledTask{std::move(ordered)});
    const ir::Node& node = *task.node;
    if (task.kind == Task::Fusion) {
      const ir::Values inputs(task.inputs.begin(), task.inputs.end() - task.updated().size());
      task.fusion.emplace(kernel::Fusion{inputs, task.outputs}, settings.machine());
    } else if (node.op == Op::While) {
      task.regions.push_back(make_schedule(node.regions[0], settings));
      task.regions.push_back(make_schedule(loop_step(node), settings));
    } else if (node.kind() == ir::OpKind::Control) {
      for (const ir::Region& branch : node.regions)
        task.regions.push_back(make_schedule(branch, settings));
    } else if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      task.regions.push_back(make_schedule(call->body, settings));
    }
  }
  if (settings.optimize) tile_chains(schedule, settings.machine());
  if (settings.optimize && settings.machine().cores > 1) group_side_by_side(schedule);
  plan_lifetimes(schedule);
  return schedule;
}

std::string name_of(const ScheduledTask& task) {
  const ir::Node& node = *task.node;
  if (task.kind == Task::Window) return "window";
  if (task.kind == Task::Tiled && task.tiling.tiles == 1)
    return joined(task.stages, " into ", name_of);
  if (task.kind == Task::Tiled) return fmt::format("tiled kernels to {}", info(node.op).name);
  if (task.kind == Task::Fusion) return fmt::format("kernel {}", info(node.op).name);
  if (node.op == Op::Routine) return node.attributes.describe();
  return fmt::format("{}{}{}", info(node.op).name, node.attributes ? " " : "",
                     node.attributes.describe());
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  print(schedule, "", text);
  return text + '\n';
}

}  // namespace nybble::schedule
