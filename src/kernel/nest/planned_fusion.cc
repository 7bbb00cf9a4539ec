#include "kernel/nest/planned_fusion.h"

#include <algorithm>

#include "base/result_tile.h"
#include "kernel/code/reg_ops.h"
#include "kernel/nest/emit_nest.h"

namespace nybble::kernel {
namespace {

// Short nests share a kernel, up to a size that LLVM still compiles in linear time.
constexpr int kMaxSharedInstructions = 2000;

std::vector<Place> argument_places(Builder& builder, size_t first, size_t count) {
  std::vector<Place> places(count);
  for (size_t i = 0; i < count; ++i)
    places[i].address = builder.argument(static_cast<int>(first + i));
  return places;
}

}  // namespace

PlannedFusion::PlannedFusion(Fusion fusion, const Machine& machine)
    : fusion_(std::move(fusion)), nests_(nests_of(fusion_)) {
  for (const Nest& nest : nests_) plans_.push_back(plan_loops(fusion_, nest, machine));
}

bool PlannedFusion::may_replace(int input, int output) const {
  const Shape& from = fusion_.inputs[input].shape();
  const Shape& to = fusion_.outputs[output].shape();
  return nests_.size() == 1 && !is_scatter() && plans_[0].read_in_step[input] &&
         !plans_[0].overlaps_tail && !is_packed(to.type) &&
         bit_width(from.type) == bit_width(to.type) && from.count() == to.count() &&
         to.count() == product(nests_[0].dims);
}

double PlannedFusion::native_ns() const {
  double total = 0;
  for (const LoopPlan& plan : plans_) total += plan.native_ns;
  return total;
}

double PlannedFusion::interpreted_ns() const {
  double total = 0;
  for (const LoopPlan& plan : plans_) total += plan.interpreted_ns;
  return total;
}

int64_t PlannedFusion::partition(size_t array) const {
  return nests_.size() == 1 && !is_scatter() ? std::max<int64_t>(plans_[0].partitions[array], 1)
                                             : 1;
}

FusedCode PlannedFusion::generate_tiled(int64_t rows) const {
  LoopPlan plan = plans_[0];
  plan.units = 1;
  for (plan.shared_levels = 0; plan.units % rows != 0;)
    plan.units *= plan.trips(plan.shared_levels++);
  plan.unrolled_levels =
      std::min(plan.unrolled_levels, static_cast<int>(plan.order.size()) - plan.shared_levels);
  Builder builder;
  const std::vector<Place> inputs = argument_places(builder, 0, fusion_.inputs.size());
  std::vector<Place> outputs = argument_places(builder, inputs.size(), fusion_.outputs.size());
  emit_nest(builder, fusion_, nests_[0], plan, inputs, outputs, {builder.begin(), builder.end()});
  return {builder.finish(), plan.units, plan.native_ns, plan.interpreted_ns};
}

bool PlannedFusion::follow_tiles(size_t input, int64_t line_length) {
  const Nest& nest = nests_[0];
  LoopPlan& plan = plans_[0];
  const auto is_plain = [](const Nest::Write& write) {
    return !write.placement && !is_packed(write.source.type());
  };
  if (nests_.size() > 1 || !nest.folds.empty() || !std::ranges::all_of(nest.writes, is_plain) ||
      fusion_.inputs[input].count() != product(nest.dims) || !plan.read_in_step[input] ||
      !std::ranges::is_sorted(plan.order) || plan.vector_axis + 1 != plan.order.size() ||
      plan.vector_axis == kNone) {
    return false;
  }
  // No vector may cross the edge of a tile.
  const int64_t extent = plan.axes.back().extent;
  for (const int lanes : {plan.lanes, 32, 16, 8}) {
    const bool fits_line =
        extent == line_length || (extent % lanes == 0 && line_length % lanes == 0);
    const bool fits_tile = kTileGrain % lanes == 0 || line_length <= kTileGrain;
    if (plan.lanes % lanes != 0 || !fits_line || !fits_tile) continue;
    plan.lanes = lanes;
    plan.overlaps_tail = false;
    return true;
  }
  return false;
}

TileCode PlannedFusion::generate_for_tiles() const {
  LoopPlan plan = plans_[0];
  plan.shared_levels = static_cast<int>(plan.order.size());
  plan.unrolled_levels = 0;
  Builder builder;
  const std::vector<Place> inputs = argument_places(builder, 0, fusion_.inputs.size());
  std::vector<Place> outputs = argument_places(builder, inputs.size(), fusion_.outputs.size());
  const auto arrays = static_cast<int>(inputs.size() + outputs.size());
  builder.loop(builder.index(0), builder.argument(arrays), [&](Reg run) {
    const Reg skipped = run * builder.argument(arrays + 1);
    emit_nest(builder, fusion_, nests_[0], plan, inputs, outputs,
              {builder.begin() + skipped, builder.end() + skipped});
  });
  return {{builder.finish(), 1, plan.native_ns, plan.interpreted_ns},
          {plan.axes.back().extent, plan.lanes}};
}

std::vector<FusedCode> PlannedFusion::generate() const {
  std::vector<FusedCode> kernels;
  for (size_t next = 0; next < nests_.size();) {
    Builder builder;
    const std::vector<Place> inputs = argument_places(builder, 0, fusion_.inputs.size());
    std::vector<Place> outputs = argument_places(builder, inputs.size(), fusion_.outputs.size());
    const bool is_shared = plans_[next].shared_levels > 0;
    FusedCode& kernel = kernels.emplace_back(FusedCode{{}, plans_[next].units});
    do {
      emit_nest(builder, fusion_, nests_[next], plans_[next], inputs, outputs,
                {builder.begin(), builder.end()});
      kernel.native_ns += plans_[next].native_ns;
      kernel.interpreted_ns += plans_[next].interpreted_ns;
      ++next;
    } while (!is_shared && next < nests_.size() && plans_[next].shared_levels == 0 &&
             builder.size() < kMaxSharedInstructions);
    kernel.code = builder.finish();
  }
  return kernels;
}

void PlannedFusion::emit(Builder& builder, std::span<const Place> inputs,
                         std::span<Place> outputs) const {
  for (size_t i = 0; i < nests_.size(); ++i) {
    LoopPlan plan = plans_[i];
    plan.shared_levels = 0;
    emit_nest(builder, fusion_, nests_[i], plan, inputs, outputs, {});
  }
}

}  // namespace nybble::kernel
