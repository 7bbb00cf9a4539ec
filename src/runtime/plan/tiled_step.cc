#include <algorithm>

#include "base/arithmetic.h"
#include "ir/routine.h"
#include "runtime/plan/step.h"

namespace nybble::runtime {
namespace {

class TiledStep final : public Step {
 public:
  TiledStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)),
        rows_(task.rows),
        tile_rows_(task.tile_rows),
        outputs_(plan_outputs(task, slots_)) {
    ir::Values arrays = task.inputs;
    arrays.insert(arrays.end(), task.outputs.begin(), task.outputs.end());
    const auto position_of = [&](ir::Value array) {
      const size_t position = std::ranges::find(arrays, array) - arrays.begin();
      if (position == arrays.size()) {
        arrays.push_back(array);
        temporaries_.push_back({scratch_bytes_, array.shape().bytes() / rows_ * tile_rows_});
        scratch_bytes_ += round_up(temporaries_.back().tile_bytes, 64);
      }
      return position;
    };
    for (const schedule::ScheduledTask& member : task.stages) {
      Stage& stage = stages_.emplace_back(make_stage(member, settings.tier));
      for (const ir::Value input : member.inputs) stage.arrays.push_back(position_of(input));
      for (const ir::Value output : member.outputs) stage.arrays.push_back(position_of(output));
    }
  }

  void run(Frame& frame, const Context& context) const override {
    std::vector<std::byte*> whole;
    whole.reserve(slots_.inputs.size() + slots_.outputs.size());
    for (const Slots::Input& input : slots_.inputs) whole.push_back(frame[input.slot].data());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      whole.push_back((frame[slots_.outputs[i]] = outputs_[i].obtain(frame)).data());
    }
    context.pool.parallel_ranges(ceil_div(rows_, tile_rows_), 1, [&](int64_t begin, int64_t end) {
      const Memory scratch = Memory::allocate(scratch_bytes_);
      for (int64_t tile = begin; tile < end; ++tile)
        run_tile(tile, whole, scratch.data(), context.pool);
    });
  }

  void forecast(Forecast& forecast, double runs) const override {
    for (const Stage& stage : stages_) {
      if (!stage.routine) forecast.expect(stage.call, runs);
    }
  }

 private:
  // A kernel, or else a routine.
  struct Stage {
    KernelCall call;
    std::shared_ptr<const ir::Routine> routine;
    int64_t units_per_row;
    size_t input_count;
    std::vector<size_t> arrays;  // Positions among the inputs, the outputs and the temporaries.
  };
  struct Temporary {
    int64_t offset;
    int64_t tile_bytes;
  };

  Stage make_stage(const schedule::ScheduledTask& task, Tier tier) const {
    if (!task.fusion) {
      const auto& routine = task.node->attrs<ir::RoutineAttrs>().routine;
      return {{}, routine, routine->batches() / rows_, task.inputs.size()};
    }
    kernel::FusedCode part = task.fusion->generate_tiled(rows_);
    const int64_t units_per_row = part.units / rows_;
    return {KernelCall::of(std::move(part), tier), nullptr, units_per_row, task.inputs.size()};
  }

  // A stage addresses a temporary as if it were whole, from a base that puts this tile in scratch.
  std::byte* base_of(const Temporary& temporary, int64_t tile, std::byte* scratch) const {
    return reinterpret_cast<std::byte*>(reinterpret_cast<intptr_t>(scratch) + temporary.offset -
                                        tile * temporary.tile_bytes);
  }

  void run_tile(int64_t tile, const std::vector<std::byte*>& whole, std::byte* scratch,
                ThreadPool& pool) const {
    const int64_t end_row = std::min((tile + 1) * tile_rows_, rows_);
    for (const Stage& stage : stages_) {
      Addresses addresses(stage.arrays.size());
      for (size_t i = 0; i < stage.arrays.size(); ++i) {
        const size_t array = stage.arrays[i];
        addresses[i] = array < whole.size()
                           ? whole[array]
                           : base_of(temporaries_[array - whole.size()], tile, scratch);
      }
      const int64_t begin = tile * tile_rows_ * stage.units_per_row;
      const int64_t end = end_row * stage.units_per_row;
      if (stage.routine) {
        const std::span<std::byte* const> all(addresses.data(), stage.arrays.size());
        stage.routine->run_batches(
            {{all.data(), stage.input_count}, all.subspan(stage.input_count), pool}, begin, end);
      } else {
        stage.call.run(addresses.data(), begin, end);
      }
    }
  }

  int64_t rows_;
  int64_t tile_rows_;
  std::vector<Output> outputs_;
  std::vector<Stage> stages_;
  std::vector<Temporary> temporaries_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_tiled_step(const schedule::ScheduledTask& task, Slots slots,
                                      const Settings& settings) {
  return std::make_unique<TiledStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
