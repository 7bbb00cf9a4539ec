#include "schedule/tile.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "schedule/tile_memory.h"

namespace nybble::schedule {
namespace {

// A tile shares its core's cache with what streams through, and may at most fill it.
constexpr int64_t kTilesInCache = 4;
constexpr int64_t kLeastTiles = 8;
// Tiles that cannot be equal have at least so many rows.
constexpr int64_t kRowsOfUnevenTile = 8;
// A smaller array stays in cache between kernels as it is.
constexpr int64_t kLeastArrayBytes = 256 << 10;
// An epilogue also saves the threads a meeting, and its data a move between them.
constexpr int64_t kLeastEpilogueBytes = 32 << 10;
constexpr int64_t kVastBytes = 64 << 20;
constexpr size_t kMaxStages = 32;
constexpr size_t kMaxPostponed = 8;

const ir::Routine* routine_of(const Task& task) {
  const auto* attrs =
      task.kind == Task::Node ? task.node->attributes.find<ir::RoutineAttrs>() : nullptr;
  return attrs != nullptr ? attrs->routine.get() : nullptr;
}

// Plans the kernel so, if it can be one.
bool make_epilogue(const ScheduledTask& before, ScheduledTask& kernel) {
  const ir::Routine* routine = routine_of(before);
  if (routine == nullptr || routine->line_length() == 0 || !kernel.fusion ||
      before.outputs[0].shape().bytes() < kLeastEpilogueBytes) {
    return false;
  }
  const ir::Values& inputs = kernel.fusion->fusion().inputs;
  const size_t input = std::ranges::find(inputs, before.outputs[0]) - inputs.begin();
  return kernel.is_epilogue =
             input < inputs.size() && kernel.fusion->follow_tiles(input, routine->line_length());
}

// The least divisor of `whole` that is a multiple of `step` and at least `least`, or else `whole`.
int64_t coarsest_division(int64_t whole, int64_t step, int64_t least) {
  int64_t best = whole;
  for (int64_t factor = 1; factor * factor <= whole; ++factor) {
    if (whole % factor != 0) continue;
    for (const int64_t divisor : {factor, whole / factor}) {
      if (divisor >= least && divisor % step == 0) best = std::min(best, divisor);
    }
  }
  return best;
}

// What the stages of a chain allow together. Arrays go by value id.
struct Limits {
  int64_t partition = 0;
  int64_t most_tiles = INT64_MAX;  // That its routines gain from.
  std::map<int, int64_t> tiled_bytes;
  std::map<int, int64_t> written;  // The partition of each.

  bool has_routine() const { return most_tiles != INT64_MAX; }
  int64_t total_bytes() const {
    int64_t sum = 0;
    for (const auto& [array, bytes] : tiled_bytes) sum += bytes;
    return sum;
  }
};

class Tiler {
 public:
  Tiler(const Schedule& schedule, const Machine& machine)
      : machine_(machine),
        least_tiles_(std::max<int64_t>(kLeastTiles, 2 * machine.cores)),
        readers_(schedule.graph->value_count) {
    for (const ScheduledTask& task : schedule.tasks) {
      for (const ir::Value input : task.inputs) ++readers_[input.id()];
    }
    for (const ir::Value result : schedule.results) ++readers_[result.id()];
  }

  void add(ScheduledTask task) {
    if (task.fusion ? task.fusion->is_scatter() : routine_of(task) == nullptr) {
      flush();
      place(std::move(task));
    } else if (reads(task, postponed_outputs_) || !join(task)) {
      set_aside(std::move(task));
    }
  }

  std::vector<ScheduledTask> finish() {
    flush();
    return std::move(tasks_);
  }

 private:
  template <class Arrays>
  static bool reads(const Task& task, const Arrays& arrays) {
    return std::ranges::any_of(task.inputs,
                               [&](ir::Value input) { return arrays.contains(input.id()); });
  }

  // A kernel that picks a row from a large array is not.
  static bool is_large(const ScheduledTask& task) {
    const auto large = [](ir::Value array) { return array.shape().bytes() >= kLeastArrayBytes; };
    for (size_t i = 0; i < task.inputs.size(); ++i) {
      if (large(task.inputs[i]) && (!task.fusion || partition_of(task, i) > 1)) return true;
    }
    return std::ranges::any_of(task.outputs, large);
  }

  bool join(ScheduledTask& task) {
    if (stages_.empty() ? !is_large(task) : stages_.size() >= kMaxStages) return false;
    std::optional<Limits> limits;
    if (task.fusion) {
      limits = limits_with(task);
    } else {
      std::vector<ir::Cut> cuts = routine_of(task)->cuts(*task.node);
      for (size_t number = 0; number < cuts.size() && !limits; ++number) {
        task.cut = std::move(cuts[number]);
        task.cut_number = number;
        limits = limits_with(task);
      }
    }
    if (!limits) return false;
    limits_ = *std::move(limits);
    stages_.push_back(std::move(task));
    return true;
  }

  // Nothing if the task should not join.
  std::optional<Limits> limits_with(const ScheduledTask& task) const {
    Limits limits = limits_;
    int64_t own = task.fusion ? 0 : task.cut.units;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      const int64_t partition = partition_of(task, task.inputs.size() + i);
      limits.written[task.outputs[i].id()] = partition;
      limits.tiled_bytes[task.outputs[i].id()] = task.outputs[i].shape().bytes();
      if (task.fusion) own = std::gcd(own, partition);
    }
    limits.partition = std::gcd(limits.partition, own);
    if (!task.fusion)
      limits.most_tiles = std::min(limits.most_tiles, task.cut.units / task.cut.least_units);

    bool is_related = stages_.empty();
    int64_t passed_bytes = 0;
    for (size_t i = 0; i < task.inputs.size(); ++i) {
      const ir::Value input = task.inputs[i];
      const int64_t bytes = input.shape().bytes();
      const int64_t shared = std::gcd(limits.partition, partition_of(task, i));
      if (const auto written = limits_.written.find(input.id()); written != limits_.written.end()) {
        limits.partition = std::gcd(shared, written->second);
        passed_bytes = std::max(passed_bytes, bytes);
        is_related = true;
      } else if (shared >= kLeastTiles) {
        is_related |=
            !limits.tiled_bytes.emplace(input.id(), bytes).second && bytes >= kLeastArrayBytes;
      }
    }
    const bool fits =
        limits.has_routine() ? suits_routines(limits, own, passed_bytes) : suits_kernels(limits);
    return is_related && fits ? std::optional(std::move(limits)) : std::nullopt;
  }

  // Vast arrays are worth not storing even if a tile of them overflows the cache.
  bool suits_kernels(const Limits& limits) const {
    const int64_t bytes = limits.total_bytes();
    return limits.partition >= std::min(least_tiles_, 8 * kLeastTiles) &&
           (bytes / limits.partition <= machine_.core_cache_bytes ||
            (bytes >= kVastBytes && limits.partition >= 8 * kLeastTiles));
  }

  // A tile may be larger than the cache, and still saves storing all the others. But it is not made
  // coarser for the sake of a minor array.
  bool suits_routines(const Limits& limits, int64_t own_partition, int64_t passed_bytes) const {
    if (std::min(limits.partition, limits.most_tiles) < least_tiles_) return false;
    const int64_t useful =
        std::min({limits.most_tiles, limits.total_bytes() / machine_.core_cache_bytes,
                  std::max(limits_.partition, own_partition)});
    const auto is_minor = [&](const auto& array) { return array.second > 2 * passed_bytes; };
    return 2 * limits.partition > useful || std::ranges::none_of(limits.tiled_bytes, is_minor);
  }

  // A small task in the middle of a chain runs before or after it.
  void set_aside(ScheduledTask task) {
    if (stages_.empty() ||
        (!is_large(task) && !reads(task, limits_.written) && !reads(task, postponed_outputs_))) {
      place(std::move(task));
    } else if (task.outputs[0].shape().bytes() <
                   std::max(kLeastArrayBytes, limits_.total_bytes() / 128) &&
               postponed_.size() < kMaxPostponed && stages_.size() > 1) {
      for (const ir::Value output : task.outputs) postponed_outputs_.insert(output.id());
      postponed_.push_back(std::move(task));
    } else {
      flush();
      add(std::move(task));
    }
  }

  ScheduledTask make_chain(std::vector<ScheduledTask> stages, Tiling tiling) const {
    ScheduledTask chain{{Task::Tiled, {}, {}, stages.back().node}};
    std::set<int> written;
    std::map<int, int> inner_readers;
    for (const ScheduledTask& stage : stages) {
      for (const ir::Value input : stage.inputs) {
        if (inner_readers[input.id()]++ == 0 && !written.contains(input.id()))
          chain.inputs.push_back(input);
      }
      for (const ir::Value output : stage.outputs) written.insert(output.id());
    }
    for (const ScheduledTask& stage : stages) {
      for (const ir::Value output : stage.outputs) {
        if (readers_[output.id()] > inner_readers[output.id()]) chain.outputs.push_back(output);
      }
    }
    chain.stages = std::move(stages);
    chain.tiling = std::move(tiling);
    place_temporaries(chain);
    return chain;
  }

  Tiling choose_tiles() const {
    const int64_t partition = limits_.partition;
    const int64_t most = std::min(partition, limits_.most_tiles);
    const int64_t strips =
        ceil_div(limits_.total_bytes(), machine_.core_cache_bytes / kTilesInCache);
    const int64_t wanted =
        std::min(std::max({strips, least_tiles_, 4 * int64_t{machine_.cores}}), most);
    // Equal tiles are best, if the threads can share them evenly.
    int64_t tiles = coarsest_division(partition, 1, wanted);
    const bool are_equal = tiles <= std::min(most, 2 * wanted) &&
                           (tiles % machine_.cores == 0 || tiles >= 8 * machine_.cores);
    if (!are_equal) tiles = wanted > machine_.cores ? wanted - wanted % machine_.cores : wanted;
    // The coarsest rows that will do leave the most loops whole.
    const int64_t rows =
        partition % tiles == 0
            ? coarsest_division(partition, tiles, strips)
            : coarsest_division(partition, 1, std::max(strips, kRowsOfUnevenTile * tiles));
    const int64_t tile_rows = ceil_div(rows, tiles);
    return {rows, tiles, ceil_div(tile_rows, std::max<int64_t>(strips / tiles, 1))};
  }

  // The last routine, if only unrelated small kernels follow it, such as a batch norm's factors.
  std::vector<ScheduledTask>::iterator find_product_for(const ScheduledTask& kernel) {
    const auto is_minor = [](const ScheduledTask& task) {
      return task.fusion && !task.fusion->is_scatter() && !is_large(task);
    };
    auto after = tasks_.end();
    for (size_t i = 0; i < kMaxPostponed && after != tasks_.begin() && is_minor(after[-1]); ++i)
      --after;
    if (!kernel.fusion || after == tasks_.begin() || routine_of(after[-1]) == nullptr)
      return tasks_.end();
    const auto needs_it = [&](const ScheduledTask& task) {
      return std::ranges::find_first_of(task.inputs, after[-1].outputs) != task.inputs.end();
    };
    return std::any_of(after, tasks_.end(), needs_it) ? tasks_.end() : after - 1;
  }

  // For a task that is in no chain.
  void place(ScheduledTask task) {
    const auto product = find_product_for(task);
    if (product == tasks_.end() || !make_epilogue(*product, task))
      return tasks_.push_back(std::move(task));
    std::rotate(product, product + 1, tasks_.end());
    std::vector<ScheduledTask> pair;
    pair.push_back(std::move(tasks_.back()));
    pair.push_back(std::move(task));
    pair[0].cut.partitions.assign(pair[0].inputs.size() + 1, 1);
    tasks_.back() = make_chain(std::move(pair), {});
  }

  void flush() {
    std::vector<ScheduledTask> stages = std::exchange(stages_, {});
    for (size_t i = 1; i < stages.size(); ++i) make_epilogue(stages[i - 1], stages[i]);
    // A product and its epilogue do better with the product's own division of the work.
    const bool is_pair =
        stages.size() == 2 && stages[1].is_epilogue &&
        stages[1].outputs[0].shape().bytes() >= stages[0].outputs[0].shape().bytes();
    if (stages.size() == 1 || is_pair) {
      for (ScheduledTask& stage : stages) place(std::move(stage));
    } else if (!stages.empty()) {
      tasks_.push_back(make_chain(std::move(stages), choose_tiles()));
    }
    for (ScheduledTask& task : postponed_) place(std::move(task));
    postponed_.clear();
    postponed_outputs_.clear();
    limits_ = {};
  }

  Machine machine_;
  int64_t least_tiles_;  // That keep every thread busy.
  std::vector<int> readers_;
  std::vector<ScheduledTask> tasks_;

  // The chain that is forming.
  std::vector<ScheduledTask> stages_;
  Limits limits_;
  std::vector<ScheduledTask> postponed_;
  std::set<int> postponed_outputs_;
};

}  // namespace

void tile_chains(Schedule& schedule, const Machine& machine) {
  Tiler tiler(schedule, machine);
  for (ScheduledTask& task : schedule.tasks) tiler.add(std::move(task));
  schedule.tasks = tiler.finish();
}

}  // namespace nybble::schedule
