#include "schedule/order.h"

#include <algorithm>
#include <set>

#include "ir/match.h"

namespace nybble::schedule {
namespace {

constexpr int kNone = -1;

class Scheduler {
 public:
  Scheduler(const ir::Graph& graph, const Tasks& tasks)
      : tasks_(tasks), states_(tasks.size()), arrays_(graph.value_count) {
    std::vector<int> with_effects;
    for (int id = 0; id < tasks.size(); ++id) {
      for (const ir::Value output : tasks[id].outputs) arrays_[output.id()].writer = id;
      if (tasks[id].node->has_effects) with_effects.push_back(id);
    }
    for (int id = 0; id < tasks.size(); ++id) {
      for (const ir::Value input : tasks[id].inputs) {
        Array& array = arrays_[input.id()];
        if (!array.readers.empty() && array.readers.back() == id) continue;
        array.readers.push_back(id);
        ++array.waiting_readers;
        states_[id].reads.push_back(input);
        if (array.writer != kNone) depend(id, array.writer);
      }
    }
    for (const ir::Value result : graph.results)
      arrays_[ir::strip_reshapes(result).id()].is_result = true;
    std::ranges::sort(with_effects, {}, [&](int id) { return tasks[id].node->id; });
    for (size_t i = 1; i < with_effects.size(); ++i) depend(with_effects[i], with_effects[i - 1]);
  }

  std::vector<int> run() {
    for (int id = 0; id < tasks_.size(); ++id) rank(id);
    std::vector<int> order;
    while (!ready_.empty()) {
      const int id = order.emplace_back(ready_.extract(ready_.begin()).value().task);
      states_[id].done = true;
      for (const ir::Value input : states_[id].reads) {
        Array& array = arrays_[input.id()];
        if (--array.waiting_readers != 1) continue;
        for (const int reader : array.readers) rank(reader);
      }
      for (const int next : states_[id].successors) {
        --states_[next].waiting;
        rank(next);
      }
    }
    if (order.size() != tasks_.size()) internal_error("fusion made a cycle");
    return order;
  }

 private:
  enum Urgency : uint8_t { FreesMemory, Usual, WouldCopy };
  struct Rank {
    Urgency urgency = Usual;
    int position = 0;
    int task = kNone;
    auto operator<=>(const Rank&) const = default;
  };
  struct State {
    ir::Values reads;
    std::vector<int> successors;
    int waiting = 0;
    bool done = false;
    Rank rank;
  };
  struct Array {
    int writer = kNone;
    std::vector<int> readers;
    int waiting_readers = 0;
    bool is_result = false;
  };

  void depend(int task, int on) {
    states_[on].successors.push_back(task);
    ++states_[task].waiting;
  }

  Urgency urgency(int id) const {
    const Task& task = tasks_[id];
    for (const ir::Value target : task.perhaps_updated()) {
      if (target.op() != ir::Op::Constant && arrays_[target.id()].waiting_readers > 1)
        return WouldCopy;
    }
    int64_t growth = 0;
    for (const ir::Value output : task.outputs) growth += output.shape().bytes();
    for (const ir::Value input : states_[id].reads) {
      const Array& array = arrays_[input.id()];
      if (array.writer != kNone && array.waiting_readers == 1 && !array.is_result)
        growth -= input.shape().bytes();
    }
    return growth <= 0 ? FreesMemory : Usual;
  }

  void rank(int id) {
    State& state = states_[id];
    if (state.done || state.waiting > 0) return;
    ready_.erase(state.rank);
    state.rank = {urgency(id), tasks_[id].node->id, id};
    ready_.insert(state.rank);
  }

  const Tasks& tasks_;
  std::vector<State> states_;
  std::vector<Array> arrays_;
  std::set<Rank> ready_;
};

}  // namespace

Tasks order_tasks(const ir::Graph& graph, Tasks tasks) {
  Tasks ordered;
  ordered.reserve(tasks.size());
  for (const int id : Scheduler(graph, tasks).run()) ordered.push_back(std::move(tasks[id]));
  return ordered;
}

}  // namespace nybble::schedule
