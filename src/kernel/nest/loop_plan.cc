#include "kernel/nest/loop_plan.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "ir/match.h"
#include "ir/scatter.h"
#include "kernel/nest/accumulator.h"

namespace nybble::kernel {
namespace {

using ir::Op;
using Updates = LoopPlan::Updates;

// Whatever fixes the order of a sum is chosen for registers of this many lanes, on every machine.
constexpr int kRegisterLanes = 8;
// Below this, a nest is not worth sharing: between cores with no common cache, its arrays take
// microseconds to move.
constexpr double kLeastSharedNs = 16000;
constexpr int64_t kLeastWantedUnits = 64;
constexpr int64_t kUnitsPerCore = 8;
constexpr int kShortBody = 16;
constexpr int kLongestBodyWithTail = 40;
constexpr int kCostOfMovingLanes = 8;
constexpr int kCostOfLaneUpdate = 5;
constexpr int64_t kLongScatterRun = 2 * ir::kSpillPeriod;
constexpr int64_t kShortSum = 64;
constexpr int kLongestDoubledBody = 400;
// An input with one element for so many of the nest's does not decide the order of its loops.
constexpr int64_t kMinorShare = 16;
constexpr int64_t kMostJam = 4;
constexpr int64_t kMostJammedScatters = 8;
constexpr int kUnrollBudget = 160;
constexpr int64_t kMaxTinyCount = 4;
constexpr int kMaxTinyCost = 24;
// Shorter reductions with a combiner of the user's own keep their order.
constexpr int64_t kLeastReorderedExtent = 16;
// The most steps of a sum without blocks, of an innermost block, and of a block of blocks.
constexpr int64_t kLongestPlainSum = 64;
constexpr int64_t kBlockSteps = 32;
constexpr int64_t kOuterBlockSteps = 16;

bool is_reduction(const Nest& nest) { return nest.has(Op::Reduce) || nest.has(Op::SumProducts); }

class Planner {
 public:
  Planner(const Nest& nest, const Survey& survey, const Machine& machine)
      : nest_(nest),
        survey_(survey),
        machine_(machine),
        axes_(survey.axes),
        count_(product(nest.dims)) {
    for (const LoopAxis& axis : axes_)
      folded_count_ *= axis.serial && is_reduction(nest) ? axis.extent : 1;
    body_size_ = survey.cost + static_cast<int>(survey.visits.size());
  }

  LoopPlan plan() const {
    LoopPlan plan{axes_};
    double best = cost_per_element(kNone);
    for (int axis = is_tiny() ? kNone : static_cast<int>(axes_.size()) - 1; axis >= 0; --axis) {
      if (!may_vectorize(axis)) continue;
      const double cost = cost_per_element(axis);
      if (cost < 0.95 * best) std::tie(best, plan.vector_axis) = std::pair(cost, axis);
    }
    choose_lanes(plan);
    choose_updates(plan);
    if (plan.updates == Updates::ByLane)
      best = std::min(best, cost_per_element(plan.vector_axis) + kCostOfLaneUpdate);
    choose_order(plan);
    estimate(plan, best);
    plan.blocks.resize(plan.order.size());
    nest_.spills() ? choose_spills(plan) : choose_blocks(plan);
    choose_unrolling(plan);
    fill_wide_registers(plan);
    choose_jam(plan);
    choose_interior(plan);
    choose_sharing(plan);
    return plan;
  }

 private:
  std::optional<int64_t> stride(const Survey::Visit& visit, int axis) const {
    return survey_.space.stride(visit.index, axis);
  }

  // Moving a few elements between lanes takes longer than computing them one by one.
  bool is_tiny() const { return count_ <= kMaxTinyCount && survey_.cost <= kMaxTinyCost; }

  bool stores_packed() const {
    return std::ranges::any_of(survey_.visits,
                               [](const auto& visit) { return visit.stores && visit.bits < 8; });
  }

  // Whether vectors along the axis cover whole bytes of every packed output.
  bool keeps_bytes_whole(int axis) const {
    for (const Survey::Visit& visit : survey_.visits) {
      if (!visit.stores || visit.bits >= 8) continue;
      if (axis == kNone || stride(visit, axis) != 1 || visit.index.constant * visit.bits % 8 != 0)
        return false;
      for (const auto& [atom, factor] : visit.index.terms) {
        const bool is_vector = survey_.space.atom(atom).axes == AxisSet{1} << axis;
        if (!is_vector && factor * visit.bits % 8 != 0) return false;
      }
    }
    return true;
  }

  bool may_reorder(const Nest::Fold& fold, int axis) const {
    const ir::Node& node = *fold.node;
    return !node.attrs<ir::ReduceAttrs>().ordered &&
           (node.op == Op::SumProducts || ir::monoid_of(*node.regions[0]) ||
            (node.shapes.size() > 1 && axes_[axis].extent >= kLeastReorderedExtent));
  }

  bool may_vectorize(int axis) const {
    const auto scatters = [&](const Survey::Visit& visit) {
      return visit.stores && !stride(visit, axis);
    };
    if (std::ranges::any_of(survey_.visits, scatters) || !keeps_bytes_whole(axis)) return false;
    if (nest_.has(Op::Scatter)) {
      // Lanes that lie apart are loaded and stored one by one, and here would also wait for that.
      const int64_t step = stride(survey_.visits.back(), axis).value_or(0);
      const bool has_long_run = axes_.back().serial && axes_.back().extent >= kLongScatterRun;
      return step != 0 && (step == 1 || !has_long_run || axis + 1 == axes_.size()) &&
             (!axes_[axis].serial || axis + 1 == axes_.size());
    }
    if (!axes_[axis].serial) return true;
    return is_reduction(nest_) && std::ranges::all_of(nest_.folds, [&](const auto& fold) {
             return may_reorder(fold, axis);
           });
  }

  void choose_updates(LoopPlan& plan) const {
    const int last = static_cast<int>(axes_.size()) - 1;
    if (!nest_.has(Op::Scatter) || plan.vector_axis != kNone || last < 0 || stores_packed() ||
        axes_[last].extent < 2 * kRegisterLanes ||
        (nest_.spills() && (survey_.meeting_axes >> last & 1) == 0)) {
      return;
    }
    const std::vector<ir::Region>& combiner = nest_.folds[0].node->regions;
    const bool interleaves = axes_[last].serial && axes_[last].extent >= kLongScatterRun &&
                             !combiner.empty() && ir::monoid_of(*combiner[0]);
    if (survey_.cost >= (interleaves ? 2 : 1) * kCostOfLaneUpdate) {
      plan.updates = Updates::ByLane;
      plan.lanes = kRegisterLanes;
    } else if (interleaves) {
      plan.updates = Updates::Interleaved;
      plan.lanes = ir::kSpillPeriod;
    }
    if (plan.updates != Updates::Together) plan.vector_axis = last;
  }

  // In instructions.
  double cost_per_element(int axis) const {
    // A scalar accumulator waits for each step.
    if (axis == kNone) return body_size_ + (nest_.folds.empty() ? 1 : 8);
    const int64_t extent = axes_[axis].extent;
    const double lanes = static_cast<double>(extent) / ceil_div(extent, kRegisterLanes);
    double cost = survey_.cost + 1;
    for (const Survey::Visit& visit : survey_.visits) {
      const std::optional<int64_t> step = stride(visit, axis);
      const bool once = visit.stores && visit.index != survey_.flat && is_reduction(nest_);
      // Lanes that stay a multiple of a kilobyte apart for a whole scan share few cache sets.
      const bool collides =
          nest_.has(Op::Cumulate) && step.value_or(0) != 0 && *step * visit.bits % 8192 == 0;
      const double each = !step                      ? 3 * lanes
                          : collides                 ? 6 * lanes
                          : *step == 0 || *step == 1 ? 1
                          : visit.stores             ? 2.5 * lanes
                          : std::abs(*step) <= 4     ? 1 + 1.5 * std::abs(*step)
                                                     : 2 * lanes;
      cost += once ? each / folded_count_ : each;
    }
    const double across_lanes = axes_[axis].serial ? 12.0 * nest_.folds.size() / folded_count_ : 0;
    return cost / lanes + across_lanes;
  }

  bool is_contiguous(int axis) const {
    return std::ranges::all_of(survey_.visits, [&](const auto& visit) {
      const std::optional<int64_t> step = stride(visit, axis);
      return step && (*step == 0 || (*step == 1 && visit.bits >= 8));
    });
  }

  bool mostly_moves_lanes(int axis) const {
    return !is_contiguous(axis) && survey_.cost < kCostOfMovingLanes * std::ssize(survey_.visits);
  }

  // Several registers a step hide latency, but a very long body would take too long to compile.
  void choose_lanes(LoopPlan& plan) const {
    if (plan.vector_axis == kNone) return;
    const int64_t extent = axes_[plan.vector_axis].extent;
    int registers = is_contiguous(plan.vector_axis) ? 4 : 2;
    if (body_size_ > kShortBody)
      registers = body_size_ > kLongestDoubledBody || mostly_moves_lanes(plan.vector_axis) ? 1 : 2;
    // Each further register of a short sum costs more to fold into the others than it saves.
    if (axes_[plan.vector_axis].serial && is_reduction(nest_) && folded_count_ <= kShortSum)
      registers = 1;
    int lanes = registers * kRegisterLanes / (survey_.has_wide_lanes ? 2 : 1);
    if (survey_.widest_bits < 32 && is_contiguous(plan.vector_axis))
      lanes = std::min(lanes * 32 / survey_.widest_bits, kMaxLanes);
    // A transposition fills a cache line before it leaves it.
    if (nest_.folds.empty() && transposed_axis(plan.vector_axis) != kNone)
      lanes = std::max(lanes, 2 * kRegisterLanes / (survey_.has_wide_lanes ? 2 : 1));
    if (stores_packed()) lanes = std::max(lanes, kRegisterLanes);
    // Narrower vectors that divide the axis save a tail, but a long sum needs its accumulators.
    const bool keeps_width =
        extent > 4 * lanes && (axes_[plan.vector_axis].serial || body_size_ <= kShortBody);
    while (!keeps_width && lanes > kRegisterLanes && extent % lanes != 0 &&
           extent % kRegisterLanes == 0)
      lanes /= 2;
    plan.lanes = static_cast<int>(std::min<int64_t>(lanes, extent));
    plan.summed_lanes = plan.lanes;
    choose_tail(plan);
  }

  void choose_tail(LoopPlan& plan) const {
    plan.overlaps_tail = axes_[plan.vector_axis].extent % plan.lanes != 0 && nest_.folds.empty() &&
                         !stores_packed() && body_size_ > kLongestBodyWithTail;
  }

  // A short body has several registers a step already, and waits for memory. So does one that
  // mostly moves its lanes one by one.
  void fill_wide_registers(LoopPlan& plan) const {
    const int axis = plan.vector_axis;
    const int factor = machine_.vector_bytes / (kRegisterLanes * 4);
    if (axis == kNone || factor < 2 || body_size_ <= kShortBody) return;
    if (plan.updates != Updates::Together || mostly_moves_lanes(axis)) return;
    const int lanes = factor * plan.lanes;
    const int64_t extent = axes_[axis].extent;
    if (lanes > kMaxLanes || (extent % lanes != 0 && extent < 4 * lanes)) return;
    plan.lanes = lanes;
    choose_tail(plan);
    // The blocks of a sum cover the same elements as before.
    if (axes_[axis].serial && is_reduction(nest_)) {
      for (int64_t& trips : plan.blocks.back()) trips /= factor;
    }
  }

  int64_t most_jammed(const LoopPlan& plan) const {
    if (plan.updates == Updates::Interleaved) {
      // Only rows that take their updates at the same places.
      const int rows = static_cast<int>(axes_.size()) - 2;
      const bool are_alike =
          rows >= 0 && !axes_[rows].serial && stride(survey_.visits.back(), rows);
      return are_alike ? kMostJammedScatters : 1;
    }
    if (!nest_.has(Op::SumProducts) || body_size_ > kShortBody || plan.unrolled_levels > 0)
      return 1;
    const int64_t registers = std::ssize(nest_.folds) *
                              ceil_div(plan.lanes * survey_.widest_bits, 8 * machine_.vector_bytes);
    return std::min(machine_.sums_in_flight / registers, kMostJam);
  }

  // It changes the order of no sum. A scatter's is the same with any number of rows.
  void choose_jam(LoopPlan& plan) const {
    int64_t most = most_jammed(plan);
    int64_t units = 1;
    for (int axis = 0; axis < axes_.size() && most > 1; ++axis) {
      if (axes_[axis].serial) continue;
      units *= plan.trips(axis);
      if (axis != plan.vector_axis) plan.jam_axis = axis;
    }
    if (plan.jam_axis == kNone) return;
    if (plan.native_ns >= kLeastSharedNs) most = std::min(most, ceil_div(units, machine_.cores));
    const int64_t extent = axes_[plan.jam_axis].extent;
    plan.jam = static_cast<int>(ceil_div(extent, ceil_div(extent, most)));
  }

  void choose_interior(LoopPlan& plan) const {
    if (plan.vector_axis == kNone || nest_.has(Op::Cumulate) || plan.updates != Updates::Together ||
        body_size_ > kLongestDoubledBody) {
      return;
    }
    const int64_t extent = axes_[plan.vector_axis].extent;
    int64_t begin = 0;
    int64_t end = extent;
    for (const auto [axis, position] : survey_.edges) {
      if (axis != plan.vector_axis) continue;
      if (2 * position < extent) {
        begin = std::max(begin, position);
      } else {
        end = std::min(end, position);
      }
    }
    const int64_t vectors = end / plan.lanes - ceil_div(begin, plan.lanes);
    if (end - begin == extent || vectors < 4 || 2 * vectors < plan.trips(plan.vector_axis)) return;
    plan.interior_begin = begin;
    plan.interior_end = end;
  }

  // The axis along which loads that jump between lanes are contiguous: the other side of a
  // transpose.
  int transposed_axis(int vector_axis) const {
    for (const Survey::Visit& visit : survey_.visits) {
      const auto [least, most] = survey_.space.range(visit.index);
      const bool is_minor = (most - least) * kMinorShare < count_;
      if (is_minor || std::abs(stride(visit, vector_axis).value_or(0)) * visit.bits < 512) continue;
      for (int axis = 0; axis < vector_axis; ++axis) {
        if (stride(visit, axis) == 1) return axis;
      }
    }
    return kNone;
  }

  void choose_order(LoopPlan& plan) const {
    const int across = nest_.folds.empty() && plan.vector_axis != kNone
                           ? transposed_axis(plan.vector_axis)
                           : kNone;
    const auto rank = [&](int axis) {
      if (nest_.has(Op::Scatter)) return 0;
      if (axes_[axis].serial) return axis == plan.vector_axis ? 3 : 2;
      return axis == across ? 1 : 0;
    };
    for (int axis = 0; axis < axes_.size(); ++axis) plan.order.push_back(axis);
    std::ranges::sort(plan.order, {}, [&](int axis) { return std::pair(rank(axis), axis); });
  }

  void estimate(LoopPlan& plan, double instructions) const {
    constexpr double kInstructionNs = 0.16;
    constexpr double kByteNs = 0.02;
    if (const int axis = plan.vector_axis;
        axis != kNone && axis + 1 == axes_.size() && axis == plan.order.back()) {
      // The builder moves this work out of the innermost loop, where it is scalar.
      const double extent = static_cast<double>(axes_[axis].extent);
      instructions += survey_.row_cost * std::min(2 / extent - 1.0 / kRegisterLanes, 0.0);
    }
    double bytes = 0;
    for (const Survey::Visit& visit : survey_.visits) {
      const auto [least, most] = survey_.space.range(visit.index);
      bytes += static_cast<double>(std::min(most - least + 1, count_)) * visit.bits / 8;
    }
    const double width = survey_.has_wide_lanes ? 2
                         : plan.lanes > 32      ? survey_.widest_bits / 32.0
                                                : 1;
    plan.native_ns = count_ * instructions * width * kInstructionNs + bytes * kByteNs;
    const double steps = survey_.cost + 4.0 * survey_.visits.size();
    const int lanes = plan.updates == Updates::Together ? plan.lanes : 1;
    plan.interpreted_ns = plan.native_ns + count_ * steps * (2.0 / lanes + 0.08);
  }

  void choose_sharing(LoopPlan& plan) const {
    if (plan.native_ns < kLeastSharedNs || !keeps_bytes_whole(plan.vector_axis)) return;
    const int64_t wanted = std::max(kLeastWantedUnits, kUnitsPerCore * machine_.cores);
    for (const int axis : plan.order) {
      if (axes_[axis].serial || plan.units >= wanted) break;
      plan.units *= plan.trips(axis);
      ++plan.shared_levels;
    }
    plan.unrolled_levels =
        std::min(plan.unrolled_levels, static_cast<int>(plan.order.size()) - plan.shared_levels);
  }

  // Short loops cost more to count than to write out, and written out, their masks fold away.
  void choose_unrolling(LoopPlan& plan) const {
    if (plan.updates != Updates::Together) return;
    int64_t size = body_size_ * ceil_div(plan.lanes, kRegisterLanes);
    for (int level = static_cast<int>(plan.order.size()) - 1;
         level >= 0 && plan.blocks[level].empty(); --level) {
      const int64_t trips = plan.trips(plan.order[level]);
      size *= trips;
      const int64_t most_trips = axes_[plan.order[level]].serial ? kShortSum / kRegisterLanes : 4;
      if (trips > 1 && (trips > most_trips || size > kUnrollBudget)) return;
      ++plan.unrolled_levels;
    }
  }

  void choose_spills(LoopPlan& plan) const {
    plan.meeting_axes = survey_.meeting_axes;
    int64_t windows = 1;  // In one trip of the level in hand.
    for (int level = static_cast<int>(plan.order.size()) - 1; level >= 0; --level) {
      const int axis = plan.order[level];
      if (!plan.meets_along(axis)) continue;
      const bool is_outermost = plan.meeting_axes % (AxisSet{1} << axis) == 0;
      if (is_outermost || windows * axes_[axis].extent >= ir::kSpillPeriod) {
        plan.blocks[level] = {
            ceil_div(ir::kSpillPeriod, windows * (axis == plan.vector_axis ? plan.lanes : 1))};
        return;
      }
      windows *= axes_[axis].extent;
    }
  }

  void choose_blocks(LoopPlan& plan) const {
    const int levels = static_cast<int>(plan.order.size());
    int64_t all_steps = 1;
    for (const int axis : plan.order) all_steps *= axes_[axis].serial ? plan.trips(axis) : 1;
    const auto wants_blocks = [](const Nest::Fold& fold) { return adds_in_blocks(*fold.node); };
    if (all_steps <= kLongestPlainSum || std::ranges::none_of(nest_.folds, wants_blocks)) return;
    int64_t steps = 1;  // That the total of the level in hand has taken so far.
    int64_t most_steps = kBlockSteps;
    for (int level = levels - 1; level >= 0 && axes_[plan.order[level]].serial; --level) {
      const int64_t trips = plan.trips(plan.order[level]);
      int64_t size = 1;
      while (trips > 1 && steps * ceil_div(trips, size) > most_steps) {
        size *= std::max<int64_t>(most_steps / steps, 1);
        plan.blocks[level].push_back(size);
        if (is_compensated(*nest_.folds[0].node)) return;
        steps = 1;
        most_steps = kOuterBlockSteps;
      }
      steps *= ceil_div(trips, size);
    }
  }

  const Nest& nest_;
  const Survey& survey_;
  const Machine& machine_;
  const std::vector<LoopAxis>& axes_;
  int64_t count_;
  int64_t folded_count_ = 1;
  int body_size_;
};

int64_t partition_of(const Survey& survey, const LoopPlan& plan, Index index, int64_t count) {
  int64_t partition = 1;
  int64_t parts = 1;
  for (int axis = 0; axis < plan.axes.size() && plan.order[axis] == axis; ++axis) {
    const auto [extent, serial] = plan.axes[axis];
    if (serial || count % extent != 0 || extent % plan.step(axis) != 0) break;
    count /= extent;
    // The survey made the counters first, so an axis is also the number of its atom.
    index = index + Index{0, {{axis, -count}}};
    parts *= plan.trips(axis);
    const auto [least, most] = survey.space.range(index);
    if (least >= 0 && most < count) partition = parts;
    if (axis == plan.vector_axis || axis == plan.jam_axis) break;
  }
  return partition;
}

}  // namespace

int64_t LoopPlan::trips(int axis) const { return ceil_div(axes[axis].extent, step(axis)); }

LoopPlan plan_loops(const Fusion& fusion, const Nest& nest, const Machine& machine) {
  const Survey survey = survey_nest(fusion, nest);
  LoopPlan plan = Planner(nest, survey, machine).plan();
  plan.read_in_step.assign(fusion.inputs.size(), true);
  plan.partitions.assign(fusion.inputs.size() + fusion.outputs.size(), 0);
  for (const auto& [array, stores, bits, index] : survey.visits) {
    if (!stores && index != survey.flat) plan.read_in_step[array] = false;
    const int64_t count = (stores ? fusion.outputs : fusion.inputs)[array].count();
    int64_t& partition = plan.partitions[(stores ? fusion.inputs.size() : 0) + array];
    // A guarded load may touch any element in the lanes that it does not want.
    const bool strays = bits < 8 || survey.space.is_guarded(index);
    partition = std::gcd(partition, strays ? 1 : partition_of(survey, plan, index, count));
  }
  return plan;
}

}  // namespace nybble::kernel
