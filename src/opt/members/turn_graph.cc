#include "opt/members/turn_graph.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/canonical.h"
#include "ir/match.h"
#include "ir/scatter.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

constexpr int64_t kLanes = 8;
// Starting a row costs about half a vector.
constexpr int64_t kRowStartLanes = 4;
// A ragged row counts as no better, since arrays that are turned alike meet at no cost.
constexpr double kBestRaggedFilling = 0.78;
// With more elements for each member, an array is often a table of which a step touches little.
constexpr int64_t kMostSmallElements = 64;
// An op touches a part of an array if that is at most one element in so many.
constexpr int64_t kSmallPart = 4;

double filling(int64_t row) {
  return static_cast<double>(row) / static_cast<double>(round_up(row, kLanes) + kRowStartLanes);
}

bool suits_routines(int64_t row) { return row > 8 * kLanes || (row > kLanes && row % kLanes == 0); }

// An array of [any, members, inner] is stored as [any, inner, members].
struct Turn {
  int64_t members = 1;
  int64_t inner = 1;

  static Turn of(const Dims& dims, std::optional<int> axis) {
    const int64_t inner = axis ? product(std::span(dims).subspan(*axis + 1)) : 1;
    return inner > 1 && dims[*axis] > 1 ? Turn{dims[*axis], inner} : Turn{};
  }

  // The view that gives the array as it was.
  Dims dims(int64_t count) const { return {count / (members * inner), members, inner}; }
  Dims strides() const { return {members * inner, 1, members}; }

  explicit operator bool() const { return inner > 1; }
  bool operator==(const Turn&) const = default;
};

struct Stored {
  Value array;
  Turn turn;
};

// Of a list with an entry for each axis.
Dims turned(Dims list, std::optional<int> axis) {
  if (axis) std::rotate(list.begin() + *axis, list.begin() + *axis + 1, list.end());
  return list;
}

int64_t turned_axis(int64_t axis, int moved, int rank) {
  return axis == moved ? rank - 1 : axis - (axis > moved ? 1 : 0);
}

class Turner {
 public:
  Turner(Builder& builder, const ir::Graph& graph, int64_t members, bool& has_failed)
      : builder_(builder),
        graph_(graph),
        members_(members),
        has_failed_(has_failed),
        stored_(graph.value_count) {}

  ir::Region run_whole() {
    for (const Value old : graph_.parameters) stored_[old.id()] = {builder_.parameter(old.shape())};
    build();
    if (has_failed_) return nullptr;
    Values results = graph_.results;
    for (Value& result : results) result = get(result, {});
    return builder_.finish(results);
  }

 private:
  using Axis = std::optional<int>;

  bool is_small(const Shape& shape) const { return shape.count() <= kMostSmallElements * members_; }

  // What loops carry and branches give goes by its shape alone.
  Axis axis_between_regions(const Shape& shape) const {
    return is_small(shape) ? axis_to_turn(shape, members_) : Axis();
  }

  // A large array is turned only if the large ones that it comes from are.
  Axis axis_for(const Node& node, const Shape& shape) const {
    const auto stays = [&](Value x) {
      return !is_small(x.shape()) && !stored_[x.id()].turn && !ir::splat_bits(x) &&
             x.dims().back() != members_ && std::ranges::count(x.dims(), members_) > 0;
    };
    if (!is_small(shape) && std::ranges::any_of(node.operands, stays)) return {};
    return axis_to_turn(shape, members_);
  }

  Value get(Value old, Axis axis) {
    auto [array, turn] = stored_[old.id()];
    const Dims dims = turned(old.dims(), axis);
    if (turn == Turn::of(old.dims(), axis)) return builder_.reshape(array, dims);
    if (turn) array = builder_.view(array, turn.dims(old.count()), turn.strides());
    return builder_.view(array, dims, turned(row_major_strides(old.dims()), axis));
  }

  // For a loop or a branch, which takes an array for nothing unless its layout changes.
  Value hand_over(Value old, Axis axis) {
    const Node& source = *ir::strip_reshapes(old).node;
    const bool was_free = source.op == Op::Parameter || source.op == Op::Scatter ||
                          source.kind() == ir::OpKind::Control;
    has_failed_ |= is_inner_ && was_free && stored_[old.id()].turn != Turn::of(old.dims(), axis);
    return get(old, axis);
  }

  void add(const Node& old, Node draft, Axis axis) {
    for (Shape& shape : draft.shapes) shape.dims = turned(shape.dims, axis);
    const Values results = builder_.add(std::move(draft));
    for (const Value result : old.results())
      stored_[result.id()] = {results[result.index], Turn::of(result.dims(), axis)};
  }

  // With every operand that is not a scalar turned at the same axis.
  Node draft_of(const Node& node, Axis axis, size_t first = 0) {
    Node draft = node;
    for (Value& x : std::span(draft.operands).subspan(first))
      x = get(x, x.rank() > 0 ? axis : Axis());
    return draft;
  }

  void build() {
    for (const auto& node : graph_.nodes) {
      builder_.set_location(node->location);
      if (node->op != Op::Parameter) build(*node);
      if (has_failed_) return;
    }
  }

  void build(const Node& node) {
    switch (node.op) {
      case Op::Reshape:
        stored_[node.first_value_id] = stored_[node.operands[0].id()];
        return;
      case Op::Barrier:
        return build_barrier(node);
      case Op::View:
      case Op::Gather:
        return build_read(node);
      case Op::Scatter:
        return build_scatter(node);
      case Op::Reduce:
      case Op::SumProducts:
        return build_reduction(node);
      case Op::While:
      case Op::Case:
        return build_control(node);
      default:
        return build_by_axes(node);
    }
  }

  void build_by_axes(const Node& node) {
    const bool may_turn = node.kind() == ir::OpKind::Elementwise || node.op == Op::Pad ||
                          node.op == Op::Concatenate || node.op == Op::Cumulate;
    const Axis axis = may_turn ? axis_for(node, node.shape()) : Axis();
    Node draft = draft_of(node, axis);
    if (axis && node.op == Op::Pad) {
      const auto& [low, high, interior] = node.attrs<ir::PadAttrs>();
      draft.attributes =
          ir::PadAttrs{turned(low, axis), turned(high, axis), turned(interior, axis)};
    } else if (axis && node.op == Op::Concatenate) {
      draft.attributes =
          ir::AxisAttrs{turned_axis(node.attrs<ir::AxisAttrs>().axis, *axis, node.shape().rank())};
    } else if (axis && node.op == Op::Cumulate) {
      ir::CumulateAttrs cumulate = node.attrs<ir::CumulateAttrs>();
      cumulate.axis = turned_axis(cumulate.axis, *axis, node.shape().rank());
      draft.attributes = cumulate;
    }
    add(node, std::move(draft), axis);
  }

  void build_barrier(const Node& node) {
    Values operands;
    for (const Value old : node.operands) operands.push_back(stored_[old.id()].array);
    const Values results = builder_.add({Op::Barrier, operands, ir::shapes_of(operands)});
    for (const Value old : node.results())
      stored_[old.id()] = {results[old.index], stored_[node.operands[old.index].id()].turn};
  }

  // Moves an access from an array to its stored form. False if that takes a division.
  bool follow(Value old, Dims dims, ir::ViewAttrs& access, std::vector<ir::IndexRange>& ranges) {
    const Turn turn = stored_[old.id()].turn;
    if (!turn) return true;
    const int64_t touched = product(dims);
    ir::ViewAttrs all = access;
    for (const auto [limit, stride] : ranges) {
      dims.push_back(limit + 1);
      all.strides.push_back(limit > 0 ? stride : 0);
    }
    const auto moved = ir::compose_views(all, dims, {0, turn.strides()}, turn.dims(old.count()));
    has_failed_ |= !moved && is_inner_ && touched * kSmallPart <= old.count();
    if (!moved) return false;
    const size_t rank = access.strides.size();
    for (size_t i = 0; i < ranges.size(); ++i) ranges[i].stride = moved->strides[rank + i];
    access = {moved->offset, {moved->strides.begin(), moved->strides.begin() + rank}};
    return true;
  }

  void build_read(const Node& node) {
    const auto* gather = node.attributes.find<ir::GatherAttrs>();
    ir::ViewAttrs access = gather ? ir::ViewAttrs{0, gather->strides} : node.attrs<ir::ViewAttrs>();
    std::vector<ir::IndexRange> ranges = gather ? gather->ranges : std::vector<ir::IndexRange>();
    const Value source = node.operands[0];
    const Axis axis = axis_for(node, node.shape());
    Node draft = draft_of(node, axis, 1);
    draft.operands[0] = follow(source, node.shape().dims, access, ranges)
                            ? stored_[source.id()].array
                            : get(source, {});
    access.strides = turned(access.strides, axis);
    draft.attributes = gather ? ir::Attributes(ir::GatherAttrs{access.strides, ranges}) : access;
    add(node, std::move(draft), axis);
  }

  // The targets stay as they are stored, and updates that may meet keep their order.
  void build_scatter(const Node& node) {
    const ir::ScatterOperands operands(node);
    ir::ScatterAttrs scatter = node.attrs<ir::ScatterAttrs>();
    ir::ViewAttrs access{0, scatter.strides};
    Turn turn = stored_[operands.targets[0].id()].turn;
    const auto is_alike = [&](Value target) { return stored_[target.id()].turn == turn; };
    if (!std::ranges::all_of(operands.targets, is_alike) ||
        !follow(operands.targets[0], operands.dims(), access, scatter.ranges)) {
      turn = {};
    }
    Axis axis = turn ? axis_to_turn(operands.updates[0].shape(), members_) : Axis();
    if (axis && (scatter.windows_overlap || access.strides[*axis] == 0)) axis = {};
    scatter.strides = turned(access.strides, axis);
    Node draft = draft_of(node, axis, operands.targets.size());
    draft.attributes = std::move(scatter);
    for (size_t i = 0; i < operands.targets.size(); ++i) {
      const Value target = operands.targets[i];
      draft.operands[i] = turn ? stored_[target.id()].array : hand_over(target, {});
      if (turn) {
        draft.operands[i] = builder_.reshape(
            draft.operands[i],
            {target.count() / (turn.inner * turn.members), turn.inner, turn.members});
      }
      draft.shapes[i] = draft.operands[i].shape();
    }
    const Values results = builder_.add(std::move(draft));
    for (const Value old : node.results()) stored_[old.id()] = {results[old.index], turn};
  }

  void build_reduction(const Node& node) {
    const Shape& points = node.operands[0].shape();
    ir::ReduceAttrs reduce = node.attrs<ir::ReduceAttrs>();
    const Dims kept = other_axes(points.rank(), reduce.axes);
    Axis axis = axis_for(node, points);
    Axis result_axis;
    if (const auto place = std::ranges::find(kept, axis.value_or(-1)); place != kept.end()) {
      result_axis = static_cast<int>(place - kept.begin());
      if (Turn::of(node.shape().dims, result_axis) && !axis_to_turn(node.shape(), members_))
        axis = result_axis = {};
    } else if (reduce.ordered || (node.op == Op::Reduce && !ir::monoid_of(*node.regions[0]))) {
      axis = {};
    }
    Node draft = draft_of(node, axis);
    if (axis) {
      for (int64_t& reduced : reduce.axes) reduced = turned_axis(reduced, *axis, points.rank());
      std::ranges::sort(reduce.axes);
    }
    draft.attributes = std::move(reduce);
    add(node, std::move(draft), result_axis);
  }

  void build_control(const Node& node) {
    Node draft = node;
    std::vector<Turn> turns;
    for (size_t i = node.op == Op::Case ? 1 : 0; i < node.operands.size(); ++i) {
      const Value old = node.operands[i];
      const bool is_carried = node.op == Op::While && i < node.shapes.size();
      const bool stays = !is_carried && (is_inner_ || !is_small(old.shape()));
      const Axis axis = axis_between_regions(old.shape());
      draft.operands[i] = stays ? stored_[old.id()].array : hand_over(old, axis);
      turns.push_back(stays ? stored_[old.id()].turn : Turn::of(old.dims(), axis));
    }
    if (node.op == Op::Case) draft.operands[0] = get(node.operands[0], {});
    for (ir::Region& region : draft.regions) {
      Builder builder;
      region = Turner(builder, *region, members_, has_failed_)
                   .run_inner(std::span(draft.operands).last(turns.size()), turns);
      if (has_failed_) return;
    }
    draft.shapes = ir::shapes_of(draft.regions.back()->results);
    const Values results = builder_.add(std::move(draft));
    for (const Value old : node.results())
      stored_[old.id()] = {results[old.index],
                           Turn::of(old.dims(), axis_between_regions(old.shape()))};
  }

  ir::Region run_inner(std::span<const Value> operands, const std::vector<Turn>& turns) {
    is_inner_ = true;
    for (size_t i = 0; i < turns.size(); ++i)
      stored_[graph_.parameters[i].id()] = {builder_.parameter(operands[i].shape()), turns[i]};
    build();
    if (has_failed_) return nullptr;
    Values results = graph_.results;
    for (Value& result : results) result = hand_over(result, axis_between_regions(result.shape()));
    return builder_.finish(results);
  }

  Builder& builder_;
  const ir::Graph& graph_;
  int64_t members_;
  bool& has_failed_;
  bool is_inner_ = false;
  std::vector<Stored> stored_;  // By old value.
};

}  // namespace

std::optional<int> axis_to_turn(const Shape& shape, int64_t members) {
  if (is_packed(shape.type) || is_complex(shape.type) || members < kLanes || shape.count() == 0)
    return std::nullopt;
  int64_t row = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape.dims[axis] == members) {
      const bool gains = row > 1 && !suits_routines(row) &&
                         std::min(filling(row), kBestRaggedFilling) < filling(members);
      return gains ? std::optional(axis) : std::nullopt;
    }
    if (row == 1) row = shape.dims[axis];
  }
  return std::nullopt;
}

ir::Region turn_graph(const ir::Graph& graph, int64_t members) {
  Builder builder;
  bool has_failed = false;
  return Turner(builder, graph, members, has_failed).run_whole();
}

}  // namespace nybble::opt
