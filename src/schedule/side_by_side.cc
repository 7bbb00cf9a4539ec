#include "schedule/side_by_side.h"

#include <algorithm>

#include "schedule/workload.h"

namespace nybble::schedule {
namespace {

using ir::Op;

constexpr int kNone = -1;
constexpr double kLeastTaskNs = 5000;
// A group must take this much off its longest task's thread, since it may have to wake another.
constexpr double kLeastGainNs = 25'000;
// A task that feeds this many threads does better alone, where each keeps its share in cache. A
// loop would pay for that sharing at every step.
constexpr double kWideTask = 2;
constexpr double kWideLoop = 16;
// A short task beside a long one gains little, and keeps its own successors out of the group.
constexpr double kMostImbalance = 16;
constexpr int kLookAhead = 1024;
// What running early may add to the peak: this, and a part of the arguments and results.
constexpr double kSpareBytes = 2 << 20;
constexpr double kSpareFraction = 0.25;
// A copy at this rate is lost in the time of the task that makes it.
constexpr double kNegligibleBytesPerNs = 0.5;

double bytes_of(const ir::Values& values) {
  double bytes = 0;
  for (const ir::Value value : values) bytes += static_cast<double>(value.shape().bytes());
  return bytes;
}

// What a task's regions allocate, as if they released nothing.
double working_bytes(const ScheduledTask& task) {
  double bytes = 0;
  for (const Schedule& region : task.regions) {
    for (const ScheduledTask& inner : region.tasks) {
      if (!inner.shares_memory() && inner.updated().empty()) bytes += bytes_of(inner.outputs);
      bytes += working_bytes(inner);
    }
  }
  return bytes;
}

// Collectives, callbacks and foreign calls may wait for other threads, so they stay where they are.
bool only_computes(const ScheduledTask& task) {
  if (task.node->has_effects) return false;
  if (task.kind != Task::Node || task.is_alias() || task.node->op == Op::Routine) return true;
  return task.node->kind() == ir::OpKind::Control &&
         std::ranges::all_of(task.regions, [](const Schedule& region) {
           return std::ranges::all_of(region.tasks, only_computes);
         });
}

class Grouper {
 public:
  explicit Grouper(Schedule& schedule)
      : schedule_(schedule), tasks_(schedule.tasks), states_(tasks_.size()) {
    for (int id = 0; id < tasks_.size(); ++id) {
      State& state = states_[id];
      state.may_move = only_computes(tasks_[id]);
      if (!state.may_move) continue;
      const Workload load = estimate_workload(tasks_[id]);
      const double wide = tasks_[id].regions.empty() ? kWideTask : kWideLoop;
      state.ns = load.total_ns;
      state.is_narrow = load.total_ns >= kLeastTaskNs && load.total_ns < wide * load.serial_ns;
    }
  }

  void run() {
    if (std::ranges::count_if(states_, &State::is_narrow) < 2) return;
    last_reader_.resize(schedule_.graph->value_count, kNone);
    for (int id = 0; id < tasks_.size(); ++id) {
      for (const ir::Value input : tasks_[id].inputs) last_reader_[input.id()] = id;
    }
    find_predecessors();
    for (int id = 0; id < tasks_.size(); ++id) states_[id].bytes = added_bytes(id);
    spare_bytes_ = kSpareBytes + kSpareFraction * (bytes_of(schedule_.graph->parameters) +
                                                   bytes_of(schedule_.results));
    for (int id = 0; id < tasks_.size(); ++id) {
      if (states_[id].role == Placed) {
        spare_bytes_ += states_[id].bytes;
      } else if (!states_[id].is_narrow || !place_group(id)) {
        place(id);
      }
    }
    std::vector<ScheduledTask> ordered;
    ordered.reserve(tasks_.size());
    for (const int id : order_) ordered.push_back(std::move(tasks_[id]));
    tasks_ = std::move(ordered);
  }

 private:
  // All but Placed hold for one search.
  enum Role : uint8_t {
    Free,     // Could run before the group.
    Before,   // Must, because a member needs it.
    Member,   // Of the group.
    Blocked,  // Has to come after it.
    Placed,
  };
  struct State {
    std::vector<int> predecessors;
    double ns = 0;
    double bytes = 0;  // If it moves, these are held from its new place until its old one.
    bool may_move = false;
    bool is_narrow = false;
    Role role = Free;
  };

  // A task follows the writers of its inputs. One that updates an array in place also follows the
  // other readers of that memory, or it would have to copy it.
  void find_predecessors() {
    const size_t values = schedule_.graph->value_count;
    std::vector<int> writer(values, kNone);
    std::vector<int> source(values, kNone);  // Of a window or an alias.
    std::vector<std::vector<int>> readers(values);
    const auto owner = [&](ir::Value x) {
      return source[x.id()] != kNone ? source[x.id()] : x.id();
    };
    for (int id = 0; id < tasks_.size(); ++id) {
      const ScheduledTask& task = tasks_[id];
      std::vector<int>& predecessors = states_[id].predecessors;
      for (const ir::Value target : task.perhaps_updated()) {
        if (last_reader_[target.id()] != id || target.op() == Op::Constant ||
            bytes_of({target}) <= kNegligibleBytesPerNs * states_[id].ns) {
          continue;
        }
        std::ranges::copy(std::exchange(readers[owner(target)], {}),
                          std::back_inserter(predecessors));
      }
      for (const ir::Value input : task.inputs) {
        if (writer[input.id()] != kNone) predecessors.push_back(writer[input.id()]);
        readers[owner(input)].push_back(id);
      }
      for (size_t i = 0; i < task.outputs.size(); ++i) {
        writer[task.outputs[i].id()] = id;
        if (task.kind == Task::Window || task.is_alias())
          source[task.outputs[i].id()] = owner(task.inputs[i]);
      }
    }
  }

  // Of its outputs, without those that it updates in place.
  double added_bytes(int id) const {
    const ScheduledTask& task = tasks_[id];
    double bytes = task.shares_memory() ? 0 : bytes_of(task.outputs);
    for (const ir::Value target : task.updated()) {
      if (last_reader_[target.id()] == id && target.op() != Op::Constant)
        bytes -= bytes_of({target});
    }
    return bytes;
  }

  // Looks ahead, as far as the next effect, for tasks to run beside this one.
  bool place_group(int first) {
    std::vector<int> members = {first};
    std::vector<int> before;
    states_[first].role = Member;
    double spare_bytes = spare_bytes_;
    const int end = std::min(first + kLookAhead, static_cast<int>(tasks_.size()));
    for (int id = first + 1; id < end && !tasks_[id].node->has_effects; ++id) {
      State& state = states_[id];
      if (state.role == Placed) continue;
      state.role = role_beside(state, states_[first].ns);
      if (state.role != Member) continue;
      const std::vector<int> needed = claim_ancestors(id);
      spare_bytes -= state.bytes + working_bytes(tasks_[id]);
      for (const int ancestor : needed)
        spare_bytes -= states_[ancestor].bytes + working_bytes(tasks_[ancestor]);
      if (spare_bytes < 0) break;
      members.push_back(id);
      before.insert(before.end(), needed.begin(), needed.end());
    }
    if (gain_ns(members) < kLeastGainNs) return false;

    std::ranges::sort(before);
    for (const int id : before) place_early(id);
    place(first);
    for (const int id : std::span(members).subspan(1)) {
      tasks_[order_.back()].is_beside_next = true;
      place_early(id);
    }
    return true;
  }

  Role role_beside(const State& state, double first_ns) const {
    const auto holds_up = [&](int id) {
      return states_[id].role == Member || states_[id].role == Blocked;
    };
    if (!state.may_move || std::ranges::any_of(state.predecessors, holds_up)) return Blocked;
    if (!state.is_narrow || state.ns * kMostImbalance < first_ns) return Free;
    return state.ns > first_ns * kMostImbalance ? Blocked : Member;
  }

  // Those that are still Free, which become Before.
  std::vector<int> claim_ancestors(int member) {
    std::vector<int> found = {member};
    for (size_t i = 0; i < found.size(); ++i) {
      for (const int id : states_[found[i]].predecessors) {
        if (states_[id].role != Free) continue;
        states_[id].role = Before;
        found.push_back(id);
      }
    }
    found.erase(found.begin());
    return found;
  }

  double gain_ns(const std::vector<int>& members) const {
    double total = 0;
    double longest = 0;
    for (const int id : members) {
      total += states_[id].ns;
      longest = std::max(longest, states_[id].ns);
    }
    return total - longest;
  }

  void place(int id) {
    states_[id].role = Placed;
    order_.push_back(id);
  }

  void place_early(int id) {
    spare_bytes_ -= states_[id].bytes;
    place(id);
  }

  const Schedule& schedule_;
  std::vector<ScheduledTask>& tasks_;
  std::vector<State> states_;
  std::vector<int> last_reader_;  // By value.
  std::vector<int> order_;
  double spare_bytes_ = 0;
};

}  // namespace

void group_side_by_side(Schedule& schedule) {
  if (schedule.tasks.size() > 1) Grouper(schedule).run();
}

}  // namespace nybble::schedule
