#include "schedule/tile.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "ir/routine.h"

namespace nybble::schedule {
namespace {

// All arrays of a tile together, so that they fit a second-level cache with room to spare.
// A tile shares its core's cache with what streams through, and may at most fill it.
constexpr int64_t kTilesInCache = 4;
constexpr int64_t kLeastTiles = 8;
// A smaller array stays in cache between kernels as it is.
constexpr int64_t kLeastArrayBytes = 256 << 10;
constexpr size_t kMaxStages = 16;
constexpr size_t kMaxPostponed = 8;

// Of an input or, counting on, an output.
int64_t partition_of(const ScheduledTask& task, size_t array) {
  if (task.fusion) return task.fusion->partition(array);
  const size_t inputs = task.inputs.size();
  const int64_t count =
      (array < inputs ? task.inputs[array] : task.outputs[array - inputs]).count();
  return task.node->attrs<ir::RoutineAttrs>().routine->partition(array, count);
}

int64_t output_partition(const ScheduledTask& task) {
  int64_t partition = 0;
  for (size_t i = 0; i < task.outputs.size(); ++i)
    partition = std::gcd(partition, partition_of(task, task.inputs.size() + i));
  return partition;
}

class Tiler {
 public:
  Tiler(const Schedule& schedule, const Machine& machine)
      : cache_bytes_(machine.core_cache_bytes),
        least_batches_(std::max<int64_t>(kLeastTiles, 4 * machine.cores)),
        readers_(schedule.graph->value_count) {
    for (const ScheduledTask& task : schedule.tasks) {
      for (const ir::Value input : task.inputs) ++readers_[input.id()];
    }
    for (const ir::Value result : schedule.results) ++readers_[result.id()];
  }

  void add(ScheduledTask task) {
    const bool is_batched =
        task.node->op == ir::Op::Routine && output_partition(task) >= least_batches_;
    if (task.fusion ? task.fusion->is_scatter() : !is_batched) {
      flush();
      tasks_.push_back(std::move(task));
    } else if (reads(task, postponed_outputs_) || !join(task)) {
      set_aside(std::move(task));
    }
  }

  std::vector<ScheduledTask> finish() {
    flush();
    return std::move(tasks_);
  }

 private:
  static bool reads(const Task& task, const std::set<int>& arrays) {
    return std::ranges::any_of(task.inputs,
                               [&](ir::Value input) { return arrays.contains(input.id()); });
  }

  static bool is_large(const Task& task) {
    const auto large = [](ir::Value array) { return array.shape().bytes() >= kLeastArrayBytes; };
    return std::ranges::any_of(task.inputs, large) || std::ranges::any_of(task.outputs, large);
  }

  bool join(ScheduledTask& task) {
    if (stages_.empty() ? !is_large(task) : stages_.size() >= kMaxStages) return false;
    int64_t partition = std::gcd(partition_, output_partition(task));
    std::map<int, int64_t> tiled = tiled_bytes_;
    bool is_related = stages_.empty();
    for (size_t i = 0; i < task.inputs.size(); ++i) {
      const ir::Value input = task.inputs[i];
      const int64_t shared = std::gcd(partition, partition_of(task, i));
      const bool is_written = written_.contains(input.id());
      if (is_written) partition = shared;
      if (shared < kLeastTiles) continue;
      const bool is_known = !tiled.emplace(input.id(), input.shape().bytes()).second;
      is_related |= is_written || (is_known && input.shape().bytes() >= kLeastArrayBytes);
    }
    for (const ir::Value output : task.outputs) tiled.emplace(output.id(), output.shape().bytes());
    // A batch of a product may be larger than the cache, and still saves storing all the others.
    const bool has_routine =
        !task.fusion || !std::ranges::all_of(stages_, [](const ScheduledTask& stage) {
          return stage.fusion.has_value();
        });
    const bool fits = has_routine
                          ? partition >= least_batches_
                          : partition >= kLeastTiles && total(tiled) / partition <= cache_bytes_;
    if (!is_related || !fits) return false;
    partition_ = partition;
    tiled_bytes_ = std::move(tiled);
    for (const ir::Value output : task.outputs) written_.insert(output.id());
    stages_.push_back(std::move(task));
    return true;
  }

  // A small task in the middle of a chain runs before or after it.
  void set_aside(ScheduledTask task) {
    if (stages_.empty() ||
        (!is_large(task) && !reads(task, written_) && !reads(task, postponed_outputs_))) {
      tasks_.push_back(std::move(task));
    } else if (task.outputs[0].shape().bytes() < kLeastArrayBytes &&
               postponed_.size() < kMaxPostponed && stages_.size() > 1) {
      for (const ir::Value output : task.outputs) postponed_outputs_.insert(output.id());
      postponed_.push_back(std::move(task));
    } else {
      flush();
      add(std::move(task));
    }
  }

  static int64_t total(const std::map<int, int64_t>& bytes) {
    int64_t sum = 0;
    for (const auto& [array, size] : bytes) sum += size;
    return sum;
  }

  ScheduledTask make_chain() {
    ScheduledTask chain{{Task::Tiled, {}, {}, stages_.back().node}};
    std::map<int, int> inner_readers;
    for (const ScheduledTask& stage : stages_) {
      for (const ir::Value input : stage.inputs) {
        if (inner_readers[input.id()]++ == 0 && !written_.contains(input.id()))
          chain.inputs.push_back(input);
      }
    }
    for (const ScheduledTask& stage : stages_) {
      for (const ir::Value output : stage.outputs) {
        if (readers_[output.id()] > inner_readers[output.id()]) chain.outputs.push_back(output);
      }
    }
    const int64_t tiles = std::clamp(ceil_div(total(tiled_bytes_), cache_bytes_ / kTilesInCache),
                                     std::min(least_batches_, partition_), partition_);
    // The coarsest rows that will do leave the most loops whole.
    chain.rows = partition_;
    for (int64_t factor = 1; factor * factor <= partition_; ++factor) {
      if (partition_ % factor != 0) continue;
      for (const int64_t rows : {factor, partition_ / factor}) {
        if (rows >= tiles) chain.rows = std::min(chain.rows, rows);
      }
    }
    chain.tile_rows = chain.rows / tiles;
    chain.stages = std::move(stages_);
    return chain;
  }

  void flush() {
    if (!stages_.empty())
      tasks_.push_back(stages_.size() == 1 ? std::move(stages_[0]) : make_chain());
    std::ranges::move(postponed_, std::back_inserter(tasks_));
    stages_.clear();
    postponed_.clear();
    partition_ = 0;
    written_.clear();
    postponed_outputs_.clear();
    tiled_bytes_.clear();
  }

  int64_t cache_bytes_;
  int64_t least_batches_;  // That keep every thread busy.
  std::vector<int> readers_;
  std::vector<ScheduledTask> tasks_;

  // The chain that is forming. Arrays go by value id.
  std::vector<ScheduledTask> stages_;
  int64_t partition_ = 0;
  std::set<int> written_;
  std::map<int, int64_t> tiled_bytes_;
  std::vector<ScheduledTask> postponed_;
  std::set<int> postponed_outputs_;
};

}  // namespace

void tile_chains(Schedule& schedule, const Machine& machine) {
  Tiler tiler(schedule, machine);
  for (ScheduledTask& task : schedule.tasks) tiler.add(std::move(task));
  schedule.tasks = tiler.finish();
}

bool chain_may_replace(const ScheduledTask& chain, ir::Value input, ir::Value output) {
  if (input.shape().bytes() != output.shape().bytes() || is_packed(input.type()) ||
      is_packed(output.type())) {
    return false;
  }
  bool is_written = false;
  for (const ScheduledTask& stage : chain.stages) {
    const size_t position = std::ranges::find(stage.outputs, output) - stage.outputs.begin();
    const bool writes = position < stage.outputs.size();
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      if (stage.inputs[i] != input) continue;
      if (is_written || partition_of(stage, i) % chain.rows != 0) return false;
      if (writes && !stage.may_replace(i, position)) return false;
    }
    is_written |= writes;
  }
  return true;
}

}  // namespace nybble::schedule
