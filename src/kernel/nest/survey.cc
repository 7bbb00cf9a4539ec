#include "kernel/nest/survey.h"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "ir/match.h"
#include "kernel/nest/index_maps.h"

namespace nybble::kernel {
namespace {

using ir::Op;

int cost_of(const ir::Node& node) {
  const ElementType type = node.shape().type;
  const bool rounds = is_narrow_float(type) && node.op != Op::Select;
  return info(node.op).cost + (rounds ? (bit_width(type) == 16 ? 4 : 12) : 0);
}

int region_cost(const ir::Node& node) {
  if (node.regions.empty()) return 1;
  int cost = 0;
  for (const auto& inner : node.regions[0]->nodes) {
    if (inner->kind() == ir::OpKind::Elementwise) cost += cost_of(*inner);
  }
  return cost;
}

// Follows every index from the outputs to the inputs, as the emitter will, but makes no code.
class Surveyor {
 public:
  Surveyor(const Fusion& fusion, Survey& survey) : survey_(survey), space_(survey.space) {
    for (int i = 0; i < fusion.inputs.size(); ++i) inputs_[fusion.inputs[i].id()] = i;
  }

  void walk(const Nest& nest) {
    std::vector<Index> coordinates;
    coordinates.reserve(survey_.axes.size());
    for (int axis = 0; axis < survey_.axes.size(); ++axis) {
      coordinates.push_back(space_.counter(axis, survey_.axes[axis].extent));
    }
    const Index& flat = survey_.flat = flatten(survey_.axes, coordinates, true);
    for (const auto& [source, output, placement] : nest.writes) {
      store(output, source.type(),
            placement
                ? strided_position(space_, flat, nest.dims, placement->strides) + placement->offset
                : flat);
      visit(source, source.count() == 1 ? Index() : flat);
    }
    for (const Nest::Fold& fold : nest.folds) {
      const ir::Node& node = *fold.node;
      for (size_t i = 0;
           (node.op == Op::Reduce || node.op == Op::Cumulate) && i < node.shapes.size(); ++i) {
        visit(node.operands[node.shapes.size() + i], Index());
      }
      for (const ir::Value source : fold.sources()) visit(source, flat);
      survey_.cost += region_cost(node);
      Index target = flatten(survey_.axes, coordinates, node.op == Op::Cumulate);
      if (node.op == Op::Scatter) {
        const auto& scatter = node.attrs<ir::ScatterAttrs>();
        target = indexed(node, flat, nest.dims, scatter.strides, scatter.ranges);
      }
      for (int i = 0; i < node.shapes.size(); ++i)
        store(fold.first_output + i, node.shapes[i].type, target);
    }
  }

 private:
  using Memo = std::unordered_map<int, AxisSet>;

  void store(int output, ElementType type, const Index& index) {
    survey_.visits.push_back({output, true, bit_width(type), index});
  }

  void note_edges(const Condition& condition) {
    const auto [constant, terms] = space_.without_guards(condition.index);
    if (terms.size() != 1 || std::abs(terms[0].factor) != 1) return;
    const Atom& atom = space_.atom(terms[0].atom);
    if (atom.kind != Atom::Counter) return;
    for (const int64_t bound : {int64_t{0}, condition.extent}) {
      survey_.edges.push_back({std::countr_zero(atom.axes),
                               terms[0].factor > 0 ? bound - constant : constant - bound + 1});
    }
  }

  Index indexed(const ir::Node& node, const Index& flat, const Dims& dims, const Dims& strides,
                const std::vector<ir::IndexRange>& ranges) {
    Index position = strided_position(space_, flat, dims, strides);
    const size_t first = node.operands.size() - ranges.size();
    for (size_t i = 0; i < ranges.size(); ++i) {
      // Even an index with one valid value decides whether an update is dropped.
      const int64_t most = std::max<int64_t>(ranges[i].limit, node.op == Op::Scatter ? 1 : 0);
      position =
          position + space_.data(most, visit(node.operands[first + i], flat)) * ranges[i].stride;
    }
    return position;
  }

  AxisSet visit(ir::Value value, const Index& index) { return visit(value, index, memos_[index]); }

  // Returns the axes along which the element varies.
  AxisSet visit(ir::Value value, const Index& index, Memo& memo) {
    value = ir::strip_reshapes(value);
    if (const auto known = memo.find(value.id()); known != memo.end()) return known->second;
    const AxisSet axes = visit_new(value, index, memo);
    if (axes != 0 && is_float(value.type()))
      survey_.has_wide_lanes |= bit_width(value.type()) == 64;
    if (axes != 0) {
      survey_.widest_bits =
          std::max({survey_.widest_bits, bit_width(value.type()), is_float(value.type()) ? 32 : 0});
    }
    return memo[value.id()] = axes;
  }

  AxisSet visit_new(ir::Value value, const Index& index, Memo& memo) {
    if (const auto input = inputs_.find(value.id()); input != inputs_.end()) {
      survey_.visits.push_back({input->second, false, bit_width(value.type()), index});
      return space_.axes(index);
    }
    const ir::Node& node = *value.node;
    AxisSet axes = 0;
    if (node.kind() == ir::OpKind::Source) return space_.axes(index);
    if (node.kind() == ir::OpKind::Elementwise) {
      for (const ir::Value operand : node.operands) axes |= visit(operand, index, memo);
      if (axes != 0 || survey_.axes.empty()) survey_.cost += cost_of(node);
      if (axes != 0 && axes >> (survey_.axes.size() - 1) == 0) survey_.row_cost += cost_of(node);
    } else if (node.op == Op::Gather) {
      const auto& gather = node.attrs<ir::GatherAttrs>();
      axes = visit(node.operands[0],
                   indexed(node, index, value.dims(), gather.strides, gather.ranges));
    } else if (node.kind() == ir::OpKind::Movement) {
      for (const Piece& piece : pieces_of(space_, node, index)) {
        axes |= visit(piece.operand, piece.index);
        for (const Condition& condition : piece.conditions) {
          axes |= space_.axes(condition.index);
          note_edges(condition);
        }
        survey_.cost += 3 * static_cast<int>(piece.conditions.size());
      }
    } else {
      for (const Index& element : reduced_elements(space_, node, index)) {
        axes |= visit(node.operands[0], element);
        axes |= visit(node.operands[1], node.op == Op::Reduce ? Index() : element);
        survey_.cost += region_cost(node);
      }
    }
    return axes;
  }

  Survey& survey_;
  IndexSpace& space_;
  std::unordered_map<int, int> inputs_;
  std::map<Index, Memo> memos_;
};

std::vector<LoopAxis> coarsest_axes(const Nest& nest) {
  std::vector<LoopAxis> axes;
  for (int64_t axis = 0; axis < nest.dims.size(); ++axis) {
    if (nest.dims[axis] == 1) continue;
    const bool serial = std::ranges::count(nest.folded_axes, axis) > 0;
    if (axes.empty() || axes.back().serial != serial) axes.push_back({1, serial});
    axes.back().extent *= nest.dims[axis];
  }
  return axes;
}

// Updates that differ only along an axis that moves the window itself never meet.
void mark_serial_scatter_axes(const Nest& nest, Survey& survey) {
  const auto& scatter = nest.folds[0].node->attrs<ir::ScatterAttrs>();
  const Index window = strided_position(survey.space, survey.flat, nest.dims, scatter.strides);
  for (int axis = 0; axis < survey.axes.size(); ++axis) {
    if (survey.axes[axis].serial) survey.meeting_axes |= AxisSet{1} << axis;
    survey.axes[axis].serial =
        scatter.windows_overlap || survey.space.stride(window, axis).value_or(0) == 0;
  }
}

}  // namespace

Index flatten(const std::vector<LoopAxis>& axes, const std::vector<Index>& coordinates,
              bool with_serial_axes) {
  Index flat;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (with_serial_axes || !axes[axis].serial) flat = flat * axes[axis].extent + coordinates[axis];
  }
  return flat;
}

Survey survey_nest(const Fusion& fusion, const Nest& nest) {
  std::vector<LoopAxis> axes = coarsest_axes(nest);
  while (true) {
    Survey survey{axes};
    Surveyor(fusion, survey).walk(nest);
    std::vector<int64_t> inner(axes.size(), 1);
    for (const Split& split : survey.space.wanted_splits()) {
      if (inner[split.axis] == 1) inner[split.axis] = split.inner;
    }
    axes.clear();
    for (size_t axis = 0; axis < inner.size(); ++axis) {
      const auto [extent, serial] = survey.axes[axis];
      axes.push_back({extent / inner[axis], serial});
      if (inner[axis] > 1) axes.push_back({inner[axis], serial});
    }
    if (axes.size() > inner.size()) continue;
    if (nest.has(Op::Scatter)) mark_serial_scatter_axes(nest, survey);
    return survey;
  }
}

}  // namespace nybble::kernel
