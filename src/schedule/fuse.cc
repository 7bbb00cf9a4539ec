#include "schedule/fuse.h"

#include <algorithm>
#include <map>

#include "base/arithmetic.h"
#include "ir/match.h"
#include "kernel/nest/fusion.h"
#include "schedule/groups.h"
#include "schedule/recompute.h"
#include "schedule/window.h"

namespace nybble::schedule {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;

constexpr int kNone = -1;
constexpr size_t kMaxRecomputedCost = 24;
constexpr int kMaxCopies = 16;
// Views cost nothing to run, but a full kernel takes only so many more: emitting them recurses.
constexpr int kMaxFreeDepth = 8;
// What a broadcast may compute again for every element that it repeats.
constexpr int kMaxRepeatedCost = 2;
// Padded rows that are read so many times over, as by a wide window, are better stored than masked.
constexpr int64_t kManyRepeats = 8;
// A value that is the same along a row this long is computed once a row, outside the inner loop.
constexpr int64_t kLeastHoistedRow = 32;
// Arrays this small cost less to compute or to copy than a task costs to start.
constexpr int64_t kSmallCount = 64;
// A read of more of an array than one part in this many costs about what a copy of it does.
constexpr int64_t kSmallPart = 4;
// Even the unoptimised program does not store a broadcast of this size.
constexpr int64_t kHugeViewCount = 1 << 20;

struct Use {
  int group;
  // Names the chain of index maps from the group's loops. 0 is the identity.
  uint64_t path = 0;
  bool repeats = false;  // Some elements are wanted many times.
  bool repeats_often = false;
  int64_t evaluations = 0;  // In all. 0 stands for one for each element.
  int copies = 1;           // Of its code.
};

struct Demand {
  std::vector<Use> uses;
  // If a task wants the whole array in memory: the least depth that may write it.
  int memory_depth = kNone;
  bool is_result = false;
  bool is_scatter_target = false;
  bool is_read_in_line = false;
  int writer = kNone;       // The group that stores it.
  bool recomputed = false;  // Kernels compute it although it is stored.
};

bool is_row_broadcast(const Node& view) {
  const Dims& dims = view.shape().dims;
  const Dims& strides = view.attrs<ir::ViewAttrs>().strides;
  int64_t row = 1;
  for (size_t end = dims.size(); end > 0 && strides[end - 1] == 0; --end) row *= dims[end - 1];
  return row >= kLeastHoistedRow && row * view.operands[0].count() >= view.shape().count();
}

bool masks_lanes(const Node& node) {
  return (node.op == Op::Pad || node.op == Op::Concatenate) &&
         node.operands[0].dims().back() != node.shape().dims.back();
}

// The use that a node's own use makes of its operand number `position`.
Use through(const Node& node, size_t position, Use use) {
  const int64_t count = node.shape().count();
  if (use.evaluations == 0 || count == 1) use.evaluations = count;
  if (node.kind() == ir::OpKind::Elementwise || (node.op == Op::Gather && position > 0)) return use;
  const int64_t operand_count = node.operands[position].count();
  const bool is_hoisted = use.path == 0 && node.op == Op::View && is_row_broadcast(node);
  use.repeats |= 2 * count > 3 * operand_count && !is_hoisted;
  use.repeats_often |= count >= kManyRepeats * operand_count && !is_hoisted;
  if (node.kind() == ir::OpKind::Nest) {
    use.copies *= static_cast<int>(ceil_div(operand_count, count));
    use.evaluations *= ceil_div(operand_count, count);
  }
  // Equal maps share a path, so that what two operands have in common is computed once.
  uint64_t map = hash_combine(node.attributes.hash(), operand_count);
  for (const int64_t size : node.shape().dims) map = hash_combine(map, size);
  if (node.op == Op::Gather || node.op == Op::Concatenate) map = hash_combine(node.id, position);
  use.path = hash_combine(use.path, map) | 1;
  return use;
}

class Fuser {
 public:
  Fuser(const ir::Graph& graph, bool optimize)
      : graph_(graph),
        optimize_(optimize),
        estimates_(estimate_recomputation(graph)),
        demands_(graph.value_count) {}

  Tasks run() {
    for (const Value result : graph_.results) {
      want_in_memory(result, 0);
      demand(result).is_result = true;
    }
    find_scatter_targets();
    for (size_t i = graph_.nodes.size(); i-- > 0;) place(*graph_.nodes[i]);
    if (optimize_) merge_small_groups();

    Tasks tasks;
    std::vector<int> visitors(graph_.value_count, kNone);
    for (int id = 0; id < groups_.size(); ++id) {
      if (groups_.find(id) == id) tasks.push_back(finish(id, visitors));
    }
    return tasks;
  }

 private:
  Demand& demand(Value value) { return demands_[ir::strip_reshapes(value).id()]; }

  void want_in_memory(Value value, int depth) {
    int& wanted = demand(value).memory_depth;
    wanted = std::max(wanted, depth);
  }

  int depth_before_users(const Node& node) {
    int depth = 0;
    for (const Value result : node.results()) {
      depth = std::max(depth, demand(result).memory_depth);
      for (const Use& use : demand(result).uses)
        depth = std::max(depth, groups_[use.group].depth + 1);
    }
    return depth;
  }

  int start_group(const Node& node, Task::Kind kind, int64_t count) {
    int depth = depth_before_users(node);
    if (node.has_effects) depth = effect_depth_ = std::max(depth, effect_depth_ + 1);
    const int group =
        groups_.add({kind, &node, depth, optimize_ ? count : 0, nullptr, 0, node.results()});
    for (const Value result : node.results()) demand(result).writer = group;
    return group;
  }

  void start_whole_array_task(const Node& node, Task::Kind kind, const ir::Values& inputs) {
    const int depth = groups_[start_group(node, kind, 0)].depth;
    for (const Value input : inputs) want_in_memory(input, depth + 1);
  }

  void place(const Node& node) {
    if (node.op == Op::Reshape) return;
    for (const Value result : node.results()) share_reads(result);
    if (is_fusible(node)) return place_fusible(node);
    if (node.kind() == ir::OpKind::Nest) return place_nest(node);
    if (node.kind() != ir::OpKind::Source) start_whole_array_task(node, Task::Node, node.operands);
  }

  // Merges the groups that sweep a value side by side, and leaves its uses distinct.
  void share_reads(Value value) {
    std::vector<Use>& uses = demand(value).uses;
    const bool is_splat =
        estimates_[value.id()].is_cheap && estimates_[value.id()].bytes * 4 < value.shape().bytes();
    if (uses.size() > 1 && !is_splat && !kernel::is_immediate(value)) {
      std::map<int, int> sweeper_at_depth;
      for (const Use& use : uses) {
        if (use.path != 0 || groups_[use.group].count != value.count()) continue;
        int& sweeper =
            sweeper_at_depth.try_emplace(groups_[use.group].depth, use.group).first->second;
        if (!groups_.merge(sweeper, use.group)) sweeper = use.group;
      }
    }
    for (Use& use : uses) use.group = groups_.find(use.group);
    const auto key = [](const Use& use) { return std::pair(use.group, use.path); };
    std::ranges::sort(uses, {}, key);
    uses.erase(std::ranges::unique(uses, {}, key).begin(), uses.end());
  }

  void place_nest(const Node& node) {
    const bool reduces = node.op == Op::Reduce || node.op == Op::SumProducts;
    const bool may_merge = reduces && !is_packed(node.shape().type);
    const int group = start_group(node, Task::Fusion, may_merge ? node.operands[0].count() : 0);
    if (reduces) groups_[group].reduction = &node;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const bool is_initial =
          (node.op == Op::Reduce || node.op == Op::Cumulate) && i >= node.shapes.size();
      // An update that may be computed from its target must be complete before the target changes.
      const bool may_read_target = i < 2 * node.shapes.size() &&
                                   estimates_[ir::strip_reshapes(node.operands[i]).id()].cost > 0 &&
                                   demand(node.operands[0]).is_scatter_target &&
                                   demand(node.operands[0]).is_read_in_line;
      if (node.op == Op::Scatter && (i < node.shapes.size() || may_read_target)) {
        want_in_memory(node.operands[i], groups_[group].depth + 1);
      } else {
        demand(node.operands[i]).uses.push_back({group, is_initial ? 1U : 0U});
      }
    }
  }

  void place_fusible(const Node& node) {
    Demand& wanted = demand(node.result());
    const bool must_precede_update = reads_part_of_scatter_target(node);
    const bool inlines = !must_precede_update && may_inline(node, wanted.uses);
    if (inlines && (wanted.memory_depth == kNone || element_cost(node) == 0)) {
      for (const Use& use : wanted.uses) compute_in(node, use);
      if (wanted.memory_depth == kNone) return;
      wanted.recomputed = true;
      wanted.uses.clear();
    }
    if (const std::optional<ir::Values> inputs = shared_window(node)) {
      return start_whole_array_task(node, Task::Window, *inputs);
    }
    if (kernel::is_assembled(node)) {
      const int group = start_group(node, Task::Fusion, 0);
      const bool in_one_nest = kernel::is_interleaved(node);
      for (size_t i = 0; i < node.operands.size(); ++i)
        demand(node.operands[i]).uses.push_back({group, in_one_nest ? 1 : 2 * i + 1});
      return;
    }
    hasten_reduction_of(node);
    const bool stands_alone = must_precede_update || is_packed(node.shape().type);
    wanted.writer = stands_alone ? kNone : earliest_sweeper(node);
    if (wanted.writer == kNone) {
      start_group(node, Task::Fusion, stands_alone ? 0 : node.shape().count());
    } else {
      groups_[wanted.writer].outputs.push_back(node.result());
    }
    compute_in(node, {wanted.writer});
  }

  // Left to a later kernel, such a read would keep the old array alive and force a copy of it.
  bool reads_part_of_scatter_target(const Node& node) {
    return (node.op == Op::View || node.op == Op::Gather) &&
           demand(node.operands[0]).is_scatter_target &&
           node.shape().count() * kSmallPart <= node.operands[0].count();
  }

  void find_scatter_targets() {
    for (const auto& node : graph_.nodes) {
      for (size_t i = 0; node->op == Op::Scatter && i < node->shapes.size(); ++i) {
        demand(node->operands[i]).is_scatter_target = node->shape().count() > kSmallCount;
      }
    }
    for (const auto& node : graph_.nodes) {
      if (!is_fusible(*node) || reads_part_of_scatter_target(*node)) continue;
      for (const Value operand : node->operands) demand(operand).is_read_in_line = true;
    }
  }

  std::optional<ir::Values> shared_window(const Node& node) {
    const Demand& wanted = demand(node.result());
    std::optional<ir::Values> inputs = window_inputs(node);
    // A window that outlives the program would keep all of its source alive.
    if (!optimize_ || !inputs || wanted.is_result || wanted.memory_depth == kNone ||
        wanted.is_scatter_target)
      return std::nullopt;
    const Value source = (*inputs)[0];
    const bool is_stored = !is_fusible(*source.node) || demand(source).memory_depth != kNone;
    return is_stored && !demand(source).is_scatter_target ? inputs : std::nullopt;
  }

  // Whether so few of its elements are wanted that computing each anew is best, however dear.
  bool is_sampled(const Node& node, const std::vector<Use>& uses) {
    const auto wants_few = [&](const Use& use) {
      return use.evaluations > 0 && use.copies <= kMaxCopies &&
             use.evaluations * kMaxCopies * std::ssize(uses) <= node.shape().count();
    };
    return !uses.empty() && uses.size() <= kMaxCopies && node.op != Op::Pad &&
           std::ranges::all_of(uses, wants_few);
  }

  bool may_inline(const Node& node, const std::vector<Use>& uses) {
    const int64_t count = node.shape().count();
    if (!optimize_) return node.op == Op::View && count >= kHugeViewCount;
    const Recomputation& estimate = estimates_[node.first_value_id];
    if (estimate.cost == 0 && estimate.depth <= kMaxFreeDepth) return true;
    if (std::ranges::any_of(uses, [&](const Use& use) { return groups_.is_full(use.group); }))
      return false;
    if (element_cost(node) == 0 || is_sampled(node, uses)) return true;
    if (kernel::is_assembled(node) && (node.op == Op::Pad || !estimate.is_cheap)) return false;
    for (const Use& use : uses) {
      const bool spares_copy = node.kind() == ir::OpKind::Movement &&
                               !(use.repeats_often && count > kSmallCount && masks_lanes(node));
      const int repeatable_cost = spares_copy ? 2 * kMaxRepeatedCost : kMaxRepeatedCost;
      if (use.copies > kMaxCopies || (use.repeats && count > 1 && estimate.cost > repeatable_cost))
        return false;
    }
    return uses.size() <= 1 ||
           (estimate.is_cheap && estimate.cost * (uses.size() - 1) <= kMaxRecomputedCost);
  }

  // A reduction that reads nothing but this node can run before its other users, and so compute it.
  void hasten_reduction_of(const Node& node) {
    const Demand& wanted = demand(node.result());
    if (wanted.uses.size() != 1 || wanted.uses[0].path != 0 || element_cost(node) == 0) return;
    Group& group = groups_[wanted.uses[0].group];
    if (group.node->op == Op::Reduce && group.outputs.size() == 1 &&
        ir::strip_reshapes(group.node->operands[0]) == node.result() &&
        kernel::is_immediate(group.node->operands[1])) {
      group.depth = std::max(group.depth, wanted.memory_depth);
    }
  }

  // The one group that needs the node first, if it visits each element once.
  int earliest_sweeper(const Node& node) {
    const Demand& wanted = demand(node.result());
    const int depth = depth_before_users(node) - 1;
    if (wanted.memory_depth > depth) return kNone;
    int sweeper = kNone;
    for (const Use& use : wanted.uses) {
      const Group& group = groups_[use.group];
      if (group.depth != depth) continue;
      if (use.path != 0 || group.count != node.shape().count() || groups_.is_full(use.group) ||
          sweeper != kNone)
        return kNone;
      sweeper = use.group;
    }
    return sweeper;
  }

  void compute_in(const Node& node, const Use& use) {
    groups_[use.group].cost += std::max(element_cost(node), 1) * use.copies;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!kernel::is_immediate(node.operands[i]))
        demand(node.operands[i]).uses.push_back(through(node, i, use));
    }
  }

  void merge_small_groups() {
    std::map<std::pair<int, int64_t>, int> latest;
    for (int id = 0; id < groups_.size(); ++id) {
      const Group& group = groups_[id];
      if (groups_.find(id) != id || group.count == 0 || group.count > kSmallCount) continue;
      int& other = latest.try_emplace({group.depth, group.count}, id).first->second;
      if (!groups_.merge(other, id)) other = id;
    }
  }

  Task finish(int id, std::vector<int>& visitors) {
    const Group& group = groups_[id];
    const Node& node = *group.node;
    Task task{group.kind, {}, group.outputs, &node};
    if (group.kind == Task::Window) task.inputs = *window_inputs(node);
    if (group.kind == Task::Node) task.inputs = node.operands;
    if (group.kind == Task::Fusion) {
      const size_t targets = node.op == Op::Scatter ? node.shapes.size() : 0;
      ir::Values pending;
      for (const Value output : group.outputs) {
        pending.insert(pending.end(), output.node->operands.begin() + targets,
                       output.node->operands.end());
        visitors[output.id()] = id;
      }
      while (!pending.empty()) {
        const Value value = ir::strip_reshapes(pending.back());
        pending.pop_back();
        if (std::exchange(visitors[value.id()], id) == id || kernel::is_immediate(value)) continue;
        if (is_fusible(*value.node) &&
            (demand(value).writer == kNone || demand(value).recomputed)) {
          pending.insert(pending.end(), value.node->operands.begin(), value.node->operands.end());
        } else {
          task.inputs.push_back(value);
        }
      }
      task.inputs.insert(task.inputs.end(), node.operands.begin(), node.operands.begin() + targets);
    }
    for (Value& input : task.inputs) input = ir::strip_reshapes(input);
    return task;
  }

  const ir::Graph& graph_;
  bool optimize_;
  std::vector<Recomputation> estimates_;
  std::vector<Demand> demands_;
  Groups groups_;
  int effect_depth_ = 0;
};

}  // namespace

Tasks fuse(const ir::Graph& graph, bool optimize) { return Fuser(graph, optimize).run(); }

}  // namespace nybble::schedule
