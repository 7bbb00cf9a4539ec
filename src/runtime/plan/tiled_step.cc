#include <algorithm>

#include "runtime/launch.h"
#include "runtime/plan/step.h"
#include "schedule/tile_memory.h"

namespace nybble::runtime {
namespace {

using schedule::ScheduledTask;

// For a profile: the time that all threads have spent in each stage of one run.
class StageTimes {
 public:
  explicit StageTimes(size_t stages) : ns_(Recording::is_any_on() ? stages : 0) {}

  template <class Work>
  void measure(size_t stage, Work work) {
    if (ns_.empty()) return work();
    const auto start = std::chrono::steady_clock::now();
    work();
    ns_[stage] += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
  }

  bool is_on() const { return !ns_.empty(); }
  double ns(size_t stage) const { return static_cast<double>(ns_[stage]); }

 private:
  std::vector<std::atomic<int64_t>> ns_;
};

class TiledStep final : public Step {
 public:
  TiledStep(const ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)), tiling_(task.tiling), outputs_(plan_outputs(task, slots_)) {
    for (const ScheduledTask& member : task.stages) {
      Stage& stage = stages_.emplace_back(make_stage(member, settings.tier));
      labels_.emplace_back(member, TaskLabel::Place::InChain);
      for (const ir::Value input : member.inputs) stage.arrays.push_back(locate(task, input));
      for (const ir::Value output : member.outputs) stage.arrays.push_back(locate(task, output));
    }
  }

  void run(Frame& frame, const Context& context) const override {
    const size_t inputs = slots_.inputs.size();
    Addresses whole(inputs + outputs_.size());
    for (size_t i = 0; i < inputs; ++i) whole[i] = frame[slots_.inputs[i].slot].data();
    for (size_t i = 0; i < outputs_.size(); ++i)
      whole[inputs + i] = (frame[slots_.outputs[i]] = outputs_[i].obtain(frame)).data();
    StageTimes times(stages_.size());
    context.pool.parallel_ranges(tiling_.tiles, 1, [&](int64_t begin, int64_t end) {
      const Memory scratch = Memory::allocate(tiling_.scratch_bytes);
      for (int64_t tile = begin; tile < end; ++tile) {
        throw_if_cancelled(context.launch);
        run_tile({whole.data(), scratch.data(), first_row(tile), first_row(tile + 1), times},
                 context.pool);
      }
    });
    if (times.is_on() && Span::innermost() != nullptr)
      share_out(*Span::innermost(), times, context.pool);
  }

  void forecast(Forecast& forecast, double runs) const override {
    for (const Stage& stage : stages_) {
      if (stage.routine == nullptr) forecast.expect(stage.call, runs, tiling_.tiles);
    }
  }

 private:
  struct Array {
    size_t position = 0;  // Among the task's inputs and outputs, unless it is in scratch.
    const schedule::Tiling::Temporary* in_scratch = nullptr;
    int64_t row_bytes = 0;
  };
  // A routine, or else a kernel.
  struct Stage {
    const ScheduledTask* task;
    const ir::Routine* routine = nullptr;
    KernelCall call;
    int64_t units_per_row = 0;
    kernel::VectorUnits vectors;  // Of an epilogue.
    std::vector<Array> arrays;
  };
  struct Tile {
    std::byte* const* whole;
    std::byte* scratch;
    int64_t first_row;
    int64_t end_row;
    StageTimes& times;
  };

  size_t position_of(const Stage& stage) const { return &stage - stages_.data(); }

  // A routine's time includes its epilogue's. With one tile, the threads ran that side by side.
  void share_out(Span& span, const StageTimes& times, const ThreadPool& pool) const {
    std::vector<Span::Part> parts;
    for (size_t i = 0; i < stages_.size(); ++i) {
      double ns = times.ns(i);
      if (stages_[i].task->is_epilogue) {
        ns = std::min(tiling_.tiles == 1 ? ns / pool.threads() : ns, parts.back().weight);
        parts.back().weight -= ns;
      }
      parts.push_back({labels_[i].get(), ns});
    }
    span.share_out(std::move(parts));
  }

  Stage make_stage(const ScheduledTask& task, Tier tier) const {
    if (!task.fusion) {
      return {&task,
              task.node->attrs<ir::RoutineAttrs>().routine.get(),
              {},
              task.cut.units / tiling_.rows};
    }
    if (task.is_epilogue) {
      kernel::TileCode code = task.fusion->generate_for_tiles();
      return {&task, nullptr, KernelCall::of(std::move(code.fused), tier), 0, code.units};
    }
    kernel::FusedCode part = task.fusion->generate_tiled(tiling_.rows);
    const int64_t units_per_row = part.units / tiling_.rows;
    return {&task, nullptr, KernelCall::of(std::move(part), tier), units_per_row};
  }

  Array locate(const ScheduledTask& chain, ir::Value array) const {
    const auto temporary =
        std::ranges::find(tiling_.temporaries, array, &schedule::Tiling::Temporary::array);
    if (temporary != tiling_.temporaries.end()) {
      if (!temporary->host) return {0, &*temporary, array.shape().bytes() / tiling_.rows};
      array = temporary->host;
    }
    const size_t input = std::ranges::find(chain.inputs, array) - chain.inputs.begin();
    if (input < chain.inputs.size()) return {input};
    return {input + (std::ranges::find(chain.outputs, array) - chain.outputs.begin())};
  }

  int64_t first_row(int64_t tile) const {
    return tiling_.rows / tiling_.tiles * tile +
           tiling_.rows % tiling_.tiles * tile / tiling_.tiles;
  }

  // A stage addresses a temporary as if it were whole, from a base that puts these rows in scratch.
  // An epilogue has two more arguments.
  static Addresses addresses_of(const Stage& stage, const Tile& tile, int64_t strip_row) {
    Addresses addresses(stage.arrays.size() + 2);
    for (size_t i = 0; i < stage.arrays.size(); ++i) {
      const auto& [position, temporary, row_bytes] = stage.arrays[i];
      addresses[i] =
          temporary == nullptr
              ? tile.whole[position]
              : as_address(reinterpret_cast<intptr_t>(tile.scratch) + temporary->offset -
                           (temporary->is_strip ? strip_row : tile.first_row) * row_bytes);
    }
    return addresses;
  }

  static std::byte* as_address(intptr_t number) { return reinterpret_cast<std::byte*>(number); }

  void run_tile(const Tile& tile, ThreadPool& pool) const {
    for (auto next = stages_.begin(); next != stages_.end();) {
      const auto first = next++;
      if (first->routine != nullptr) {
        const bool has_epilogue = next != stages_.end() && next->task->is_epilogue;
        const Stage* epilogue = has_epilogue ? &*next++ : nullptr;
        tile.times.measure(position_of(*first), [&] { run_routine(*first, epilogue, tile, pool); });
        continue;
      }
      while (next != stages_.end() && takes_strips(*next->task)) ++next;
      for (int64_t row = tile.first_row; row < tile.end_row; row += tiling_.strip_rows) {
        const int64_t end = std::min(row + tiling_.strip_rows, tile.end_row);
        for (const Stage& stage : std::span(first, next)) {
          tile.times.measure(position_of(stage), [&] {
            stage.call.run(addresses_of(stage, tile, row).data(), row * stage.units_per_row,
                           end * stage.units_per_row);
          });
        }
      }
    }
  }

  void run_routine(const Stage& stage, const Stage* epilogue, const Tile& tile,
                   ThreadPool& pool) const {
    Addresses addresses = addresses_of(stage, tile, 0);
    const std::span<std::byte* const> all(addresses.data(), stage.arrays.size());
    const size_t inputs = stage.task->inputs.size();
    ir::RoutineCall call{{all.data(), inputs}, all.subspan(inputs), pool};
    const auto take = [&](const ResultTile& part) {
      tile.times.measure(position_of(*epilogue), [&] { run_epilogue(*epilogue, tile, part); });
    };
    TileSink sink{take};
    if (epilogue != nullptr) {
      sink.ns_per_element =
          epilogue->call.expected_ns() / static_cast<double>(stage.task->outputs[0].count());
      call.sink = &sink;
    }
    if (tiling_.tiles == 1) return stage.routine->run(call);
    stage.routine->run_part(call, stage.task->cut_number, tile.first_row * stage.units_per_row,
                            tile.end_row * stage.units_per_row);
  }

  static void run_epilogue(const Stage& stage, const Tile& tile, ResultTile part) {
    if (part.length == part.stride) part = {part.first, part.length * part.runs, 0, 1};
    Addresses addresses = addresses_of(stage, tile, 0);
    addresses[stage.arrays.size()] = as_address(part.runs);
    addresses[stage.arrays.size() + 1] = as_address(stage.vectors.before(part.stride));
    stage.call.run(addresses.data(), stage.vectors.before(part.first),
                   stage.vectors.before(part.first + part.length));
  }

  const schedule::Tiling& tiling_;
  std::vector<Output> outputs_;
  std::vector<Stage> stages_;
  std::vector<TaskLabel> labels_;  // Of the stages.
};

}  // namespace

std::unique_ptr<Step> make_tiled_step(const ScheduledTask& task, Slots slots,
                                      const Settings& settings) {
  return std::make_unique<TiledStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
