#include "kernel/nest/emit_nest.h"

#include "base/arithmetic.h"
#include "ir/scatter.h"
#include "kernel/code/reg_ops.h"
#include "kernel/nest/accumulator.h"
#include "kernel/nest/elements.h"
#include "kernel/nest/index_maps.h"
#include "kernel/nest/scatter_body.h"

namespace nybble::kernel {
namespace {

using ir::Op;

class NestEmitter {
 public:
  NestEmitter(Builder& builder, const Fusion& fusion, const Nest& nest, const LoopPlan& plan,
              std::span<const Place> inputs, std::span<Place> outputs)
      : builder_(builder),
        nest_(nest),
        plan_(plan),
        outputs_(outputs),
        coordinates_(plan.axes.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[fusion.inputs[i].id()] = inputs[i];
    if (nest.folds.empty() || nest.has(Op::Scatter)) return;
    fold_level_ = 0;
    while (fold_level_ < levels() && !plan.axes[plan.order[fold_level_]].serial) ++fold_level_;
  }

  // The shared loops but the last are counted as one, and the last gets what remains of the range.
  void emit(Units units) {
    if (plan_.shared_levels == 0) return descend(0);
    const int last = plan_.shared_levels - 1;
    if (last == 0) return walk(0, units.begin, units.end, [&] { descend(1); });
    const int64_t trips = plan_.trips(plan_.order[last]);
    builder_.loop(quotient(units.begin, trips), quotient(units.end + (trips - 1), trips),
                  [&](Reg outer) {
                    const Units inner{max(units.begin - outer * trips, 0),
                                      min(units.end - outer * trips, trips)};
                    enter_shared(0, outer, inner);
                  });
  }

 private:
  static Reg quotient(Reg x, int64_t divisor) {
    return divisor == 1 ? x : arithmetic(Prim::DivUnsigned, x, divisor);
  }

  int levels() const { return static_cast<int>(plan_.order.size()); }

  void enter_shared(int level, Reg outer, Units inner) {
    const int last = plan_.shared_levels - 1;
    if (level == last) return walk(level, inner.begin, inner.end, [&] { descend(level + 1); });
    int64_t unit = 1;
    for (int i = level + 1; i < last; ++i) unit *= plan_.trips(plan_.order[i]);
    const int axis = plan_.order[level];
    Reg trip = quotient(outer, unit);
    if (level > 0) trip = arithmetic(Prim::RemUnsigned, trip, plan_.trips(axis));
    const auto next = [&] { enter_shared(level + 1, outer, inner); };
    if (axis == plan_.vector_axis || axis == plan_.jam_axis)
      return walk(level, trip, trip + 1, next);
    coordinates_[axis] = space_.counter(axis, plan_.axes[axis].extent, trip);
    next();
  }

  void descend(int level) {
    if (level == fold_level_) return fold();
    continue_at(level);
  }

  void continue_at(int level) {
    if (level == levels()) return for_each_copy([&](auto accumulators) { body(accumulators); });
    if (spill_row_ && plan_.meets_along(plan_.order[level])) return continue_at(level + 1);
    walk_blocks(level, plan_.blocks[level], builder_.index(0),
                builder_.index(plan_.trips(plan_.order[level])));
  }

  // `begin` is a multiple of every size.
  void walk_blocks(int level, std::span<const int64_t> sizes, Reg begin, Reg end) {
    if (sizes.empty()) return walk(level, begin, end, [&] { descend(level + 1); });
    const int64_t size = sizes.back();
    builder_.loop(quotient(begin, size), quotient(end + (size - 1), size), [&](Reg block) {
      const Reg first = block * size;
      for (Accumulator& accumulator : accumulators_) accumulator.open_block();
      const Reg last = min(first + size, end);
      walk_blocks(level, sizes.first(sizes.size() - 1), first, last);
      for (Accumulator& accumulator : accumulators_) accumulator.close_block();
      if (nest_.spills()) spill(level, first, last);
    });
  }

  // Fills the rows of the second target whose periods start in some trips of a loop. Each takes the
  // loops within that one again, for a single window.
  void spill(int level, Reg first_trip, Reg end_trip) {
    Index outer;
    int64_t windows = 1;
    int64_t in_a_trip = 1;
    for (int axis = 0; axis < levels(); ++axis) {
      if (!plan_.meets_along(axis)) continue;
      const int64_t extent = plan_.axes[axis].extent;
      windows *= extent;
      if (axis > level) in_a_trip *= extent;
      if (axis <= level) outer = outer * extent + (axis < level ? coordinates_[axis] : Index());
    }
    const Reg start = Addressing(builder_, space_, 1).value(outer, Type::I64);
    const auto row_from = [&](Reg trip) {
      const Reg place =
          level == plan_.vector_axis ? min(trip * plan_.lanes, plan_.axes[level].extent) : trip;
      return quotient((start + place) * in_a_trip + (ir::kSpillPeriod - 1), ir::kSpillPeriod);
    };
    const std::vector<Index> coordinates = coordinates_;
    builder_.loop(row_from(first_trip), row_from(end_trip), [&](Reg row) {
      Reg rest = ir::spilled_window(row, windows);
      for (int axis = levels() - 1; axis >= 0; --axis) {
        if (!plan_.meets_along(axis)) continue;
        const int64_t extent = plan_.axes[axis].extent;
        const Reg digit = extent == windows ? rest : arithmetic(Prim::RemUnsigned, rest, extent);
        coordinates_[axis] = space_.data(extent - 1, 0, digit);
        rest = quotient(rest, extent);
      }
      spill_row_ = space_.data((windows - 1) / ir::kSpillPeriod, 0, row);
      continue_at(level + 1);
      spill_row_.reset();
    });
    coordinates_ = coordinates;
  }

  // Runs `inside` for trips `begin` to `end` of one loop.
  void walk(int level, Reg begin, Reg end, FunctionRef<void()> inside) {
    const int axis = plan_.order[level];
    const int64_t extent = plan_.axes[axis].extent;
    const int lanes = plan_.step(axis);
    const int outer_lanes = lanes_;
    const auto visit = [&](const Index& start, int count) {
      if (axis == plan_.vector_axis && plan_.updates == LoopPlan::Updates::Interleaved)
        return interleave(axis, start, count, inside);
      if (axis == plan_.vector_axis) lanes_ = count;
      if (axis == plan_.jam_axis) copies_ = count;
      coordinates_[axis] =
          axis == plan_.vector_axis ? start + space_.counter(kLaneAxis, count) : start;
      if (plan_.axes[axis].serial && runs_backwards())
        coordinates_[axis] = coordinates_[axis] * -1 + (extent - 1);
      inside();
      lanes_ = outer_lanes;
    };

    const int64_t whole = extent / lanes;
    const int tail = static_cast<int>(extent % lanes);
    const bool is_unrolled = level >= levels() - plan_.unrolled_levels || (whole == 1 && tail == 0);
    const bool overlaps = !is_unrolled && tail > 0 && plan_.overlaps_tail;
    const auto anywhere = [&](Reg trip) {
      visit(overlaps ? space_.data(extent - lanes, 0, min(trip * lanes, extent - lanes))
                     : space_.counter(axis, whole, trip) * lanes,
            lanes);
    };
    const Units trips{begin, tail > 0 && !overlaps ? min(end, whole) : end};
    if (is_unrolled) {
      for (int64_t trip = 0; trip < whole; ++trip) visit({trip * lanes}, lanes);
    } else if (axis == plan_.vector_axis && plan_.interior_end > 0) {
      const int64_t first = ceil_div(plan_.interior_begin, lanes);
      const int64_t last = plan_.interior_end / lanes;
      walk_around(trips, first, last, anywhere, [&](Reg trip) {
        visit((space_.counter(axis, last - first, trip - first) + first) * lanes, lanes);
      });
    } else {
      builder_.loop(trips.begin, trips.end, anywhere);
    }
    if (tail > 0 && !overlaps) builder_.when(end > whole, [&] { visit({whole * lanes}, tail); });
  }

  void interleave(int axis, const Index& start, int count, FunctionRef<void()> inside) {
    const int streams = count == plan_.lanes && plan_.jam_axis == kNone ? LoopPlan::kStreams : 1;
    const int length = count / streams;
    builder_.loop(builder_.index(0), builder_.index(length), [&](Reg step) {
      const Index first = start + space_.data(length - 1, 0, step);
      for (int64_t stream = 0; stream < streams; ++stream) {
        coordinates_[axis] = first + stream * length;
        inside();
      }
    });
  }

  // The trips from `first` to `last` have a body of their own. Those on either side share one.
  void walk_around(Units trips, int64_t first, int64_t last, FunctionRef<void(Reg)> outside,
                   FunctionRef<void(Reg)> inside) {
    const Reg from = min(max(trips.begin, first), trips.end);
    const Reg to = max(min(trips.end, last), from);
    builder_.loop(builder_.index(0), builder_.index(2), [&](Reg side) {
      const Reg is_first = side == 0;
      builder_.loop(select(is_first, trips.begin, to), select(is_first, from, trips.end), outside);
      builder_.loop(from, select(is_first, to, from), inside);
    });
  }

  bool runs_backwards() const {
    return nest_.has(Op::Cumulate) && nest_.folds[0].node->attrs<ir::CumulateAttrs>().reverse;
  }

  void fold() {
    const bool across_lanes = plan_.vector_axis != kNone && plan_.axes[plan_.vector_axis].serial;
    Elements elements(builder_, space_, lanes_, inputs_);
    accumulators_.clear();
    for (size_t i = 0; i < copies_ * nest_.folds.size(); ++i) {
      accumulators_.emplace_back(builder_, *nest_.folds[i % nest_.folds.size()].node, elements,
                                 across_lanes ? plan_.summed_lanes : lanes_, across_lanes);
    }
    continue_at(fold_level_);
    if (nest_.has(Op::Cumulate)) return;
    for_each_copy([&](std::span<Accumulator> accumulators) {
      const Index position = flatten(plan_.axes, coordinates_, false);
      for (size_t i = 0; i < accumulators.size(); ++i)
        store_results(elements, nest_.folds[i], position, accumulators[i].totals());
    });
  }

  // At each place of the jammed axis that the trip in hand covers.
  void for_each_copy(FunctionRef<void(std::span<Accumulator>)> visit) {
    if (plan_.jam_axis == kNone) return visit(accumulators_);
    for (int copy = 0; copy < copies_; ++copy) {
      const size_t each = accumulators_.size() / copies_;
      visit(std::span(accumulators_).subspan(copy * each, each));
      ++coordinates_[plan_.jam_axis].constant;
    }
    coordinates_[plan_.jam_axis].constant -= copies_;
  }

  void store_results(Elements& elements, const Nest::Fold& fold, const Index& position,
                     const std::vector<Reg>& results) {
    for (size_t i = 0; i < results.size(); ++i) {
      elements.addressing().store(outputs_[fold.first_output + i], fold.node->shapes[i].type,
                                  position, results[i]);
    }
  }

  // Every load comes before the first store, so that an output may replace an input.
  void body(std::span<Accumulator> accumulators) {
    const Index flat = flatten(plan_.axes, coordinates_, true);
    if (nest_.has(Op::Scatter)) return scatter(flat);

    Elements elements(builder_, space_, lanes_, inputs_);
    std::vector<Reg> written;
    written.reserve(nest_.writes.size());
    for (const Nest::Write& write : nest_.writes) {
      written.push_back(elements.at(write.source, write.source.count() == 1 ? Index() : flat));
    }
    for (size_t i = 0; i < accumulators.size(); ++i) {
      std::vector<Reg> sources;
      for (const ir::Value source : nest_.folds[i].sources())
        sources.push_back(elements.at(source, flat));
      const std::vector<Reg> totals = accumulators[i].add(sources, lanes_);
      if (nest_.has(Op::Cumulate)) store_results(elements, nest_.folds[i], flat, totals);
    }
    for (size_t i = 0; i < written.size(); ++i) {
      const auto& [source, output, placement] = nest_.writes[i];
      const Index position =
          placement
              ? strided_position(space_, flat, nest_.dims, placement->strides) + placement->offset
              : flat;
      elements.addressing().store(outputs_[output], source.type(), position, written[i]);
    }
  }

  void scatter(const Index& flat) {
    ScatterBody body(builder_, space_, lanes_, inputs_, nest_, outputs_);
    if (!spill_row_) return body.update(flat, plan_.updates);
    Index place = *spill_row_;
    for (int axis = 0; axis < levels(); ++axis) {
      if (!plan_.meets_along(axis)) place = place * plan_.axes[axis].extent + coordinates_[axis];
    }
    body.spill(flat, place);
  }

  Builder& builder_;
  const Nest& nest_;
  const LoopPlan& plan_;
  std::unordered_map<int, Place> inputs_;
  std::span<Place> outputs_;
  int fold_level_ = kNone;  // The loop around which accumulators live.

  IndexSpace space_;
  std::vector<Index> coordinates_;
  int lanes_ = 1;
  int copies_ = 1;
  std::vector<Accumulator> accumulators_;
  std::optional<Index> spill_row_;  // While the loops run for a spill.
};

}  // namespace

void emit_nest(Builder& builder, const Fusion& fusion, const Nest& nest, const LoopPlan& plan,
               std::span<const Place> inputs, std::span<Place> outputs, Units units) {
  NestEmitter(builder, fusion, nest, plan, inputs, outputs).emit(units);
}

}  // namespace nybble::kernel
