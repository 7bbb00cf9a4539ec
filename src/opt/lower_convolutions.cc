#include "opt/lower_convolutions.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/convolution.h"
#include "ir/dot.h"
#include "ir/rewrite.h"
#include "opt/convolution_phases.h"
#include "opt/convolution_routine.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

// With fewer output features in a group, copying the windows costs more than multiplying them.
constexpr int64_t kMinMatrixColumns = 8;
// From here on, a generated kernel is best vectorised along the input features.
constexpr int64_t kMinSummedFeatures = 8;
// Each combination of phase groups is a product of its own.
constexpr size_t kMaxPieces = 64;

// Rows index the input alone, columns the kernel alone, and the others both. Depth is summed.
enum class Role { Row, Group, Column, Depth };

struct Loop {
  Role role;
  int64_t size;
  int64_t input_stride;
  int64_t kernel_stride;
};

// A sum of products of two strided views. Its result has the loops that are not Depth, in order.
struct Contraction {
  std::vector<Loop> loops;
  int64_t input_offset = 0;
  int64_t kernel_offset = 0;

  Dims with_roles(std::initializer_list<Role> roles) const {
    Dims indices;
    for (const Role role : roles) {
      for (size_t i = 0; i < loops.size(); ++i) {
        if (loops[i].role == role) indices.push_back(i);
      }
    }
    return indices;
  }
  Dims list(const Dims& indices, int64_t Loop::* field) const {
    Dims values;
    for (const int64_t i : indices) values.push_back(loops[i].*field);
    return values;
  }
  Dims sizes(const Dims& indices) const { return list(indices, &Loop::size); }
  Walk input_walk(const Dims& indices) const {
    return {sizes(indices), list(indices, &Loop::input_stride)};
  }
  Value input_view(Builder& builder, Value input, const Dims& indices) const {
    return builder.view(input, sizes(indices), list(indices, &Loop::input_stride), input_offset);
  }
  Value kernel_view(Builder& builder, Value kernel, const Dims& indices) const {
    return builder.view(kernel, sizes(indices), list(indices, &Loop::kernel_stride), kernel_offset);
  }
};

Value contract_in_kernel(Builder& builder, const Contraction& sum, Value input, Value kernel) {
  const Dims all = sequence(std::ssize(sum.loops));
  return builder.sum_products(sum.input_view(builder, input, all),
                              sum.kernel_view(builder, kernel, all), sum.with_roles({Role::Depth}));
}

Value contract_as_matrices(Builder& builder, const Contraction& sum, Value input, Value kernel,
                           const Machine& machine) {
  using enum Role;
  const Loop& group = sum.loops[sum.with_roles({Group})[0]];
  const library::WindowProductSpec spec{input.type(),
                                        group.size,
                                        group.input_stride,
                                        sum.input_offset,
                                        sum.input_walk(sum.with_roles({Row})),
                                        sum.input_walk(sum.with_roles({Depth})),
                                        product(sum.sizes(sum.with_roles({Column})))};
  const int64_t depth = product(spec.depth.sizes);
  const Dims order = sum.with_roles({Row, Group, Column});
  const Shape shape{input.type(), sum.sizes(order)};
  const Value weights = sum.kernel_view(builder, kernel, sum.with_roles({Group, Depth, Column}));
  Value result;
  if (spec.groups == 1 && depth == spec.depth.sizes.back()) {
    // Windows of one tap do not overlap.
    const Value windows = sum.input_view(
        builder, input, concat(sum.with_roles({Row}), Dims{sum.with_roles({Depth}).back()}));
    result = ir::dot(builder, windows, builder.reshape(weights, {depth, spec.columns}),
                     {{}, {}, {windows.rank() - 1}, {0}}, shape.type);
  } else {
    result =
        ir::call_routine(builder, convolution_routine(spec, machine), {input, weights}, {shape})[0];
  }
  return builder.broadcast(builder.reshape(result, shape.dims), sum.sizes(sequence(shape.rank())),
                           order);
}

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
  Lowering(Builder& builder, const ir::Node& node, const Machine& machine)
      : builder_(builder),
        machine_(machine),
        attrs_(node.attrs<ir::ConvolutionAttrs>()),
        result_(node.shape()),
        input_(builder.convert(node.operands[0], arithmetic_type(node))),
        kernel_(builder.convert(node.operands[1], input_.type())),
        groups_(attrs_.feature_groups * attrs_.batch_groups),
        as_matrices_(kernel_size(0) / groups_ >= kMinMatrixColumns) {
    if (as_matrices_) {
      move_features_last(input_, attrs_.lhs_axes);
    } else if (groups_ == 1 && kernel_size(1) >= kMinSummedFeatures &&
               attrs_.lhs_axes[1] == input_.rank() - 1) {
      align_kernel_with_input();
    }
    find_phases();
    pad_input();
  }

  Value build() {
    std::vector<PhaseGroup> chosen;
    Dims dims = result_.dims;
    for (size_t dim = 0; dim < phases_.size(); ++dim) {
      int64_t& size = dims[attrs_.result_axes[dim + 2]];
      size = round_up(size, phases_[dim].period);
    }
    const Value whole = builder_.reshape(assemble(chosen), dims);
    const Value cut = builder_.slice(whole, Dims(dims.size()), result_.dims, Dims(dims.size(), 1));
    return builder_.convert(cut, result_.type);
  }

 private:
  int64_t kernel_size(size_t which) const { return kernel_.dims()[attrs_.rhs_axes[which]]; }
  Value zero() { return builder_.scalar(input_.type(), 0); }

  // Windows then consist of long runs.
  void move_features_last(Value& x, Dims& axes) {
    std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
    x = builder_.transpose(x, axes);
    axes = sequence(x.rank());
    std::rotate(axes.begin() + 1, axes.end() - 1, axes.end());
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
    using enum Role;
    const Dims in = pick(row_major_strides(input_.dims()), attrs_.lhs_axes);
    const Dims kernel = pick(row_major_strides(kernel_.dims()), attrs_.rhs_axes);
    const int64_t batch = result_.dims[attrs_.result_axes[0]];
    const int64_t features = kernel_size(0) / groups_;
    const int64_t group_stride = attrs_.batch_groups > 1 ? batch * in[0] : kernel_size(1) * in[1];

    Contraction sum;
    sum.loops.resize(2 * result_.rank());
    const auto place = [&](size_t which, const Loop& major, const Loop& minor) {
      sum.loops[2 * attrs_.result_axes[which]] = major;
      sum.loops[2 * attrs_.result_axes[which] + 1] = minor;
    };
    place(0, {Row, batch, in[0], 0}, {Row, 1, 0, 0});
    place(1, {Group, groups_, group_stride, features * kernel[0]},
          {Column, features, 0, kernel[0]});
    for (size_t dim = 0; dim < chosen.size(); ++dim) {
      const Phases& phases = phases_[dim];
      const PhaseGroup& group = chosen[dim];
      const size_t which = dim + 2;
      place(which, {Row, group.outputs, phases.input_step * in[which], 0},
            {Column, group.phases, 0, group.kernel_phase_step * kernel[which]});
      sum.loops.push_back({Depth, group.taps, phases.input_tap_step * in[which],
                           phases.kernel_tap_step * kernel[which]});
      sum.input_offset += group.input_start * in[which];
      sum.kernel_offset += group.kernel_start * kernel[which];
    }
    sum.loops.push_back({Depth, kernel_size(1), in[1], kernel[1]});
    return sum;
  }

  // Joins the phase groups of each spatial dimension that `chosen` leaves open.
  Value assemble(std::vector<PhaseGroup>& chosen) {
    const size_t dim = chosen.size();
    if (dim == phases_.size()) {
      const Contraction sum = contraction(chosen);
      if (std::ranges::any_of(chosen, [](const PhaseGroup& group) { return group.taps == 0; })) {
        return builder_.splat({input_.type(), sum.sizes(sequence(2 * result_.rank()))}, 0);
      }
      return as_matrices_ ? contract_as_matrices(builder_, sum, input_, kernel_, machine_)
                          : contract_in_kernel(builder_, sum, input_, kernel_);
    }
    const int64_t axis = 2 * attrs_.result_axes[dim + 2];
    const Dims none(2 * result_.rank());
    Values parts;
    for (const PhaseGroup& group : phases_[dim].groups) {
      chosen.push_back(group);
      Dims high = none;
      high[axis] = phases_[dim].groups[0].outputs - group.outputs;
      parts.push_back(builder_.pad(assemble(chosen), zero(), none, high, none));
      chosen.pop_back();
    }
    return builder_.concatenate(parts, axis + 1);
  }

  Builder& builder_;
  Machine machine_;
  ir::ConvolutionAttrs attrs_;
  Shape result_;
  Value input_;
  Value kernel_;
  int64_t groups_;
  bool as_matrices_;
  std::vector<Phases> phases_;
};

}  // namespace

ir::Region lower_convolutions(const ir::Region& graph, const Settings& settings) {
  if (!contains(*graph, Op::Convolution)) return graph;
  return ir::rewrite(*graph, [&](Builder& builder, const ir::Node& node) -> std::optional<Values> {
    if (node.op != Op::Convolution) return std::nullopt;
    return Values{Lowering(builder, node, settings.machine()).build()};
  });
}

}  // namespace nybble::opt
