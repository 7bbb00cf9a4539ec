#include "opt/lower_convolutions.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/convolution.h"
#include "ir/match.h"
#include "ir/rewrite.h"
#include "opt/convolutions/contraction.h"
#include "opt/convolutions/layouts.h"
#include "opt/convolutions/phases.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

// With fewer output features in a group, copying the windows costs more than multiplying them,
// unless a generated kernel would find no long axis for its vectors.
constexpr int64_t kMinMatrixColumns = 8;
constexpr int64_t kMinColumnsOfShortRows = 3;
constexpr int64_t kLongRow = 64;
constexpr int64_t kMinDepthwiseFeatures = 8;
// From here on, a generated kernel is best vectorised along the input features.
constexpr int64_t kMinSummedFeatures = 8;
// Runs of so many taps are copied fast enough, wherever the features are.
constexpr int64_t kLongRun = 8;
// Each combination of phase groups is a product of its own.
constexpr size_t kMaxPieces = 64;

enum class Route { Matrices, Depthwise, Kernel };

bool is_byte(Value x) { return x.type() == I8 || x.type() == U8; }

ElementType arithmetic_type(const ir::Node& node) {
  bool floats = false;
  bool wide_floats = false;
  bool wide = false;
  for (const ElementType type :
       {node.operands[0].type(), node.operands[1].type(), node.shape().type}) {
    floats |= is_float(type);
    wide_floats |= type == F64;
    wide |= bit_width(type) == 64;
  }
  return floats ? (wide_floats ? F64 : F32) : (wide ? I64 : I32);
}

// The result is built with two axes for the features (group, feature) and for each spatial
// dimension (output, phase).
class Lowering {
 public:
  Lowering(Builder& builder, const ir::Node& node, const Settings& settings)
      : builder_(builder),
        settings_(settings),
        attrs_(node.attrs<ir::ConvolutionAttrs>()),
        result_(node.shape()),
        type_(arithmetic_type(node)),
        input_(node.operands[0]),
        kernel_(node.operands[1]),
        groups_(attrs_.feature_groups * attrs_.batch_groups) {
    reorder(input_, attrs_.lhs_axes, stored_order(input_));
    reorder(kernel_, attrs_.rhs_axes, stored_order(kernel_));
    absorb_padding();
    find_phases();
    route_ = choose_route();
    if (route_ != Route::Matrices || type_ != I32 || !is_byte(input_) || !is_byte(kernel_)) {
      input_ = builder.convert(input_, type_);
      kernel_ = builder.convert(kernel_, type_);
    }
    choose_layouts();
    if (route_ == Route::Kernel || phases_.size() > library::WindowSpec::kMostEdges) pad_input();
  }

  Value build(Layouts& layouts) {
    std::vector<PhaseGroup> chosen;
    const Dims wanted = pick(result_.dims, result_order_);
    Dims dims = wanted;
    for (size_t dim = 0; dim < phases_.size(); ++dim) {
      int64_t& size = dims[attrs_.result_axes[dim + 2]];
      size = round_up(size, phases_[dim].period);
    }
    const Value whole = builder_.reshape(assemble(chosen), dims);
    const Value stored = builder_.convert(
        builder_.slice(whole, Dims(dims.size()), wanted, Dims(dims.size(), 1)), result_.type);
    // The gradient of weights goes on to meet them, in their order.
    return is_weight_gradient() ? builder_.transpose(stored, inverse_of(result_order_))
                                : layouts.adopt(builder_, stored, result_order_);
  }

 private:
  int64_t input_size(size_t which) const { return input_.dims()[attrs_.lhs_axes[which]]; }
  int64_t kernel_size(size_t which) const { return kernel_.dims()[attrs_.rhs_axes[which]]; }
  Value zero() { return builder_.scalar(input_.type(), 0); }

  // Which of batch, feature and the spatial dimensions has neighbouring elements.
  size_t innermost() const {
    int axis = input_.rank() - 1;
    while (axis > 0 && input_.dims()[axis] == 1) --axis;
    return std::ranges::find(attrs_.lhs_axes, axis) - attrs_.lhs_axes.begin();
  }

  bool is_weight_gradient() const {
    return kernel_.count() / kernel_size(0) / kernel_size(1) >
               result_.count() / kernel_size(0) / (input_size(0) / attrs_.batch_groups) &&
           attrs_.lhs_axes[1] < attrs_.lhs_axes[0];
  }

  void reorder(Value& x, Dims& axes, const Dims& order) {
    x = builder_.transpose(x, order);
    axes = pick(inverse_of(order), axes);
  }

  // Keras and code ported from PyTorch pad with an op of their own.
  void absorb_padding() {
    const Value padded = ir::strip_reshapes(input_);
    if (padded.op() != Op::Pad || padded.dims() != input_.dims() ||
        ir::splat_bits(padded.node->operands[1]) != 0 || input_.type() == F8E8M0FNU) {
      return;
    }
    const auto& [low, high, interior] = padded.node->attrs<ir::PadAttrs>();
    const Value source = padded.node->operands[0];
    const auto is_dilated = [](const ir::Window& window) { return window.input_dilation > 1; };
    if (interior != Dims(interior.size()) || std::ranges::any_of(attrs_.windows, is_dilated) ||
        source.dims()[attrs_.lhs_axes[0]] != input_size(0) ||
        source.dims()[attrs_.lhs_axes[1]] != input_size(1)) {
      return;
    }
    for (size_t dim = 0; dim < attrs_.windows.size(); ++dim) {
      attrs_.windows[dim].pad_low += low[attrs_.lhs_axes[dim + 2]];
      attrs_.windows[dim].pad_high += high[attrs_.lhs_axes[dim + 2]];
    }
    input_ = source;
  }

  void move_features_last(Value& x, Dims& axes) {
    Dims order = axes;
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    reorder(x, axes, order);
  }

  Route choose_route() const {
    const int64_t columns = kernel_size(0) / groups_;
    const auto has_single_phases = [](const Phases& phases) {
      return std::ranges::all_of(phases.groups,
                                 [](const auto& group) { return group.phases == 1; });
    };
    if (type_ == F32 && columns == 1 && kernel_size(1) == 1 &&
        attrs_.feature_groups >= kMinDepthwiseFeatures &&
        (phases_.size() == 1 || phases_.size() == 2) &&
        std::ranges::all_of(phases_, has_single_phases)) {
      return Route::Depthwise;
    }
    const bool has_long_rows = innermost() >= 2 ? input_size(innermost()) >= kLongRow
                                                : input_size(innermost()) >= kMinSummedFeatures;
    return columns >= (has_long_rows ? kMinMatrixColumns : kMinColumnsOfShortRows) ? Route::Matrices
                                                                                   : Route::Kernel;
  }

  // Whether windows consist of long runs, one way or the other, in the input as it is.
  bool has_long_runs() const {
    const size_t which = innermost();
    if (which == 0) return is_weight_gradient() && input_.type() == type_;
    return which == 1 || (kernel_size(which) >= kLongRun && phases_[which - 2].input_tap_step == 1);
  }

  // The result's axes follow the input's, but a product of matrices gives the features last.
  void choose_layouts() {
    if (route_ == Route::Depthwise || (route_ == Route::Matrices && !has_long_runs())) {
      move_features_last(input_, attrs_.lhs_axes);
    } else if (route_ == Route::Kernel && groups_ == 1 && kernel_size(1) >= kMinSummedFeatures &&
               innermost() == 1) {
      align_kernel_with_input();
    }
    Dims roles = inverse_of(attrs_.lhs_axes);
    if (route_ == Route::Matrices || innermost() == 0) {
      std::erase(roles, 1);
      roles.push_back(1);
    }
    result_order_ = pick(attrs_.result_axes, roles);
    attrs_.result_axes = inverse_of(roles);
  }

  // A mere transpose would merge into the view of the windows, and be read with strides.
  void align_kernel_with_input() {
    move_features_last(kernel_, attrs_.rhs_axes);
    Values filters;
    for (int64_t i = 0; i < kernel_size(0); ++i) {
      filters.push_back(builder_.slice_axis(kernel_, 0, i, i + 1));
    }
    kernel_ = builder_.concatenate(filters, 0);
  }

  void find_phases() {
    size_t pieces = 1;
    for (size_t dim = 0; dim < attrs_.windows.size(); ++dim) {
      ir::ConvolutionWindow window = attrs_.windows[dim];
      if (window.reversed) kernel_ = builder_.reverse(kernel_, {attrs_.rhs_axes[dim + 2]});
      input_ =
          ir::gather_sparse_windows(builder_, input_, zero(), attrs_.lhs_axes[dim + 2], window);
      const int64_t outputs = result_.dims[attrs_.result_axes[dim + 2]];
      std::optional<Phases> phases = split_into_phases(window, outputs);
      if (!phases || pieces * phases->groups.size() > kMaxPieces) {
        const Dims none(input_.rank());
        Dims interior = none;
        interior[attrs_.lhs_axes[dim + 2]] = std::exchange(window.input_dilation, 1) - 1;
        input_ = builder_.pad(input_, zero(), none, none, interior);
        phases = split_into_phases(window, outputs);
      }
      pieces *= phases->groups.size();
      phases_.push_back(std::move(*phases));
    }
  }

  // As far as some window reaches.
  void pad_input() {
    const Dims none(input_.rank());
    Dims low = none;
    Dims high = none;
    for (size_t dim = 0; dim < phases_.size(); ++dim) {
      const int64_t axis = attrs_.lhs_axes[dim + 2];
      for (const PhaseGroup& group : phases_[dim].groups) {
        if (group.taps == 0) continue;
        low[axis] = std::max(low[axis], -group.input_start);
        high[axis] = std::max(high[axis], phases_[dim].input_end(group) - input_.dims()[axis]);
      }
      for (PhaseGroup& group : phases_[dim].groups) group.input_start += low[axis];
    }
    input_ = builder_.pad(input_, zero(), low, high, none);
  }

  Contraction contraction(const std::vector<PhaseGroup>& chosen) const {
    using enum Contraction::Role;
    using Loop = Contraction::Loop;
    const Dims in = pick(row_major_strides(input_.dims()), attrs_.lhs_axes);
    const Dims kernel = pick(row_major_strides(kernel_.dims()), attrs_.rhs_axes);
    const int64_t batch = input_size(0) / attrs_.batch_groups;
    const int64_t features = kernel_size(0) / groups_;
    const int64_t group_stride = attrs_.batch_groups > 1 ? batch * in[0] : kernel_size(1) * in[1];

    Contraction sum{
        .input = input_, .kernel = kernel_, .is_plain = attrs_.highest || !settings_.optimize};
    if (batch * in[0] == input_.count() && attrs_.result_axes[0] == 0) sum.images = batch;
    sum.loops.resize(2 * result_.rank());
    const auto place = [&](size_t which, const Loop& major, const Loop& minor) {
      sum.loops[2 * attrs_.result_axes[which]] = major;
      sum.loops[2 * attrs_.result_axes[which] + 1] = minor;
    };
    place(0, {Row, batch, in[0], 0}, {Row, 1, 0, 0});
    place(1, {Group, groups_, group_stride, features * kernel[0]},
          {Column, features, 0, kernel[0]});
    sum.spatial.resize(chosen.size());
    // Any order of the depth gives the same sum, so it follows the input.
    for (const int64_t which : inverse_of(attrs_.lhs_axes)) {
      if (which == 1) sum.loops.push_back({Depth, kernel_size(1), in[1], kernel[1]});
      if (which < 2) continue;
      const Phases& phases = phases_[which - 2];
      const PhaseGroup& group = chosen[which - 2];
      place(which, {Row, group.outputs, phases.input_step * in[which], 0},
            {Column, group.phases, 0, group.kernel_phase_step * kernel[which]});
      sum.spatial[which - 2] = {2 * attrs_.result_axes[which],
                                std::ssize(sum.loops),
                                {group.outputs, group.taps, group.input_start, phases.input_step,
                                 phases.input_tap_step, input_size(which)}};
      sum.loops.push_back({Depth, group.taps, phases.input_tap_step * in[which],
                           phases.kernel_tap_step * kernel[which]});
      sum.input_offset += group.input_start * in[which];
      sum.kernel_offset += group.kernel_start * kernel[which];
    }
    return sum;
  }

  // Joins the phase groups of each spatial dimension that `chosen` leaves open.
  Value assemble(std::vector<PhaseGroup>& chosen) {
    const size_t dim = chosen.size();
    if (dim == phases_.size()) {
      const Contraction sum = contraction(chosen);
      if (std::ranges::any_of(chosen, [](const PhaseGroup& group) { return group.taps == 0; })) {
        return builder_.splat({type_, sum.result_dims()}, 0);
      }
      return route_ == Route::Matrices
                 ? contract_as_matrices(builder_, sum, type_, settings_.machine())
             : route_ == Route::Depthwise ? contract_depthwise(builder_, sum)
                                          : contract_in_kernel(builder_, sum);
    }
    const int64_t axis = 2 * attrs_.result_axes[dim + 2];
    const Dims none(2 * result_.rank());
    Values parts;
    for (const PhaseGroup& group : phases_[dim].groups) {
      chosen.push_back(group);
      Dims high = none;
      high[axis] = phases_[dim].groups[0].outputs - group.outputs;
      parts.push_back(builder_.pad(assemble(chosen), builder_.scalar(type_, 0), none, high, none));
      chosen.pop_back();
    }
    return builder_.concatenate(parts, axis + 1);
  }

  Builder& builder_;
  const Settings& settings_;
  ir::ConvolutionAttrs attrs_;
  Shape result_;
  Dims result_order_;
  ElementType type_;
  Value input_;
  Value kernel_;
  int64_t groups_;
  Route route_ = Route::Kernel;
  std::vector<Phases> phases_;
};

}  // namespace

ir::Region lower_convolutions(const ir::Region& graph, const Settings& settings) {
  if (!contains(*graph, Op::Convolution)) return graph;
  Layouts layouts;
  return ir::rewrite_level(*graph, [&](Builder& builder, ir::Node node) -> std::optional<Values> {
    if (node.op == Op::Convolution) return Values{Lowering(builder, node, settings).build(layouts)};
    for (ir::Region& region : node.regions) region = lower_convolutions(region, settings);
    std::optional<Values> followed =
        settings.optimize ? layouts.follow(builder, node) : std::nullopt;
    return followed ? followed : builder.add(std::move(node));
  });
}

}  // namespace nybble::opt
