#include "opt/convolutions/contraction.h"

#include <algorithm>

#include "ir/dot.h"
#include "opt/convolutions/routines.h"

namespace nybble::opt {
namespace {

using enum Contraction::Role;
using ir::Builder;
using ir::Value;
using Loop = Contraction::Loop;

Walk input_walk(const Contraction& sum, const Dims& loops) {
  return {sum.sizes(loops), sum.list(loops, &Loop::input_stride)};
}

Walk merged(const Contraction& sum, const Dims& loops, int64_t Loop::* stride) {
  return merge_axes(sum.sizes(loops), sum.list(loops, stride));
}

Value input_view(Builder& builder, const Contraction& sum, const Dims& loops) {
  return builder.view(sum.input, sum.sizes(loops), sum.list(loops, &Loop::input_stride),
                      sum.input_offset);
}

Value kernel_view(Builder& builder, const Contraction& sum, const Dims& loops) {
  return builder.view(sum.kernel, sum.sizes(loops), sum.list(loops, &Loop::kernel_stride),
                      sum.kernel_offset);
}

library::WindowSpec windows_of(const Contraction& sum, const Dims& rows, const Dims& depth) {
  library::WindowSpec windows{input_walk(sum, rows), input_walk(sum, depth)};
  for (const auto& [output_loop, tap_loop, sliding] : sum.spatial) {
    if (!sliding.pads()) continue;
    const size_t line_axis = std::ranges::find(rows, output_loop) - rows.begin();
    const size_t along_axis = std::ranges::find(depth, tap_loop) - depth.begin();
    windows.edges.push_back({line_axis, along_axis, sliding});
  }
  return windows;
}

// Gives the weights, and their layout. They are read in place if they are a matrix as they stand.
// Otherwise they are copied, with whichever of columns and depth is innermost left so.
Value place_weights(Builder& builder, const Contraction& sum, const Dims& depth,
                    library::MatrixLayout& layout) {
  const Dims group = sum.with_roles({Group});
  const Dims columns = sum.with_roles({Column});
  const Walk across = merged(sum, columns, &Loop::kernel_stride);
  const Walk along = merged(sum, depth, &Loop::kernel_stride);
  const auto innermost = [](const Walk& walk) {
    int64_t least = INT64_MAX;
    for (const int64_t stride : walk.strides) least = std::min(least, std::abs(stride));
    return least;
  };
  if (across.sizes.size() == 1 && along.sizes.size() == 1 &&
      (across.strides[0] == 1 || along.strides[0] == 1)) {
    layout = {sum.kernel.type(), across.strides[0], along.strides[0], sum.kernel_offset,
              sum.list(group, &Loop::kernel_stride)};
    return sum.kernel;
  }
  const int64_t column_count = product(across.sizes);
  const int64_t depth_count = product(along.sizes);
  const bool is_depth_inner = innermost(along) < innermost(across);
  layout = {sum.kernel.type(),
            is_depth_inner ? depth_count : 1,
            is_depth_inner ? 1 : column_count,
            0,
            {column_count * depth_count}};
  return kernel_view(
      builder, sum,
      concat(group, is_depth_inner ? concat(columns, depth) : concat(depth, columns)));
}

// For a convolution of images in NHWC or, with `is_gradient`, for the gradient of its weights. In
// that the images are summed, the features are rows, and outputs and taps change places.
std::optional<library::WinogradSpec> as_winograd(const Contraction& sum,
                                                 const library::WindowProductSpec& plain,
                                                 bool is_gradient) {
  if (sum.is_plain || plain.type != ElementType::F32 || plain.groups != 1 ||
      sum.spatial.size() != 2)
    return std::nullopt;
  const bool is_swapped = sum.spatial[0].tap_loop > sum.spatial[1].tap_loop;
  const auto axis = [&](bool is_second) {
    const library::Sliding& sliding = sum.spatial[is_second != is_swapped ? 1 : 0].sliding;
    return is_gradient ? sliding.transposed() : sliding;
  };
  library::WinogradSpec spec{0, axis(false), axis(true),
                             (is_gradient ? plain.rows() : plain.depth()) / 9, plain.columns};
  spec.images =
      (is_gradient ? plain.depth() : plain.rows()) / (spec.height.outputs * spec.width.outputs);
  const auto is_walk = [](const Walk& walk, const Dims& sizes, const Dims& strides) {
    const Walk actual = merge_axes(walk.sizes, walk.strides);
    const Walk wanted = merge_axes(sizes, strides);
    return actual.sizes == wanted.sizes && actual.strides == wanted.strides;
  };
  const library::WindowSpec windows = is_gradient ? plain.windows.transposed() : plain.windows;
  const int64_t line = spec.width.size * spec.features;
  const bool fits = spec.is_worthwhile() &&
                    is_walk(windows.along, {3, 3, spec.features}, {line, spec.features, 1}) &&
                    is_walk(windows.lines, {spec.images, spec.height.outputs, spec.width.outputs},
                            {spec.height.size * line, line, spec.features});
  return fits ? std::optional(spec) : std::nullopt;
}

}  // namespace

Dims Contraction::with_roles(std::initializer_list<Role> roles) const {
  Dims indices;
  for (const Role role : roles) {
    for (size_t i = 0; i < loops.size(); ++i) {
      if (loops[i].role == role) indices.push_back(i);
    }
  }
  return indices;
}

Dims Contraction::list(const Dims& indices, int64_t Loop::* field) const {
  Dims values;
  for (const int64_t i : indices) values.push_back(loops[i].*field);
  return values;
}

Dims Contraction::result_dims() const {
  return sizes(other_axes(static_cast<int>(loops.size()), with_roles({Depth})));
}

Value contract_in_kernel(Builder& builder, const Contraction& sum) {
  const Dims all = sequence(std::ssize(sum.loops));
  return builder.sum_products(input_view(builder, sum, all), kernel_view(builder, sum, all),
                              sum.with_roles({Depth}));
}

Value contract_as_matrices(Builder& builder, const Contraction& sum, ElementType type,
                           const Machine& machine) {
  const Loop& group = sum.loops[sum.with_roles({Group})[0]];
  const Dims rows = sum.with_roles({Row});
  const Dims columns = sum.with_roles({Column});
  const Dims depth = sum.with_roles({Depth});
  const Dims order = sum.with_roles({Row, Group, Column});
  const Shape shape{type, sum.sizes(order)};
  library::WindowProductSpec spec{type,
                                  sum.input.type(),
                                  group.size,
                                  group.input_stride,
                                  sum.input_offset,
                                  windows_of(sum, rows, depth),
                                  product(sum.sizes(columns))};
  const auto is_one_axis = [&](const Dims& loops) {
    return merged(sum, loops, &Loop::input_stride).sizes.size() <= 1;
  };
  spec.weights = {sum.kernel.type(), 1, spec.columns, 0, {0}};
  const auto dense_weights = [&] {
    return builder.reshape(kernel_view(builder, sum, concat(depth, columns)),
                           {spec.depth(), spec.columns});
  };
  Value result;
  if (spec.groups == 1 && spec.windows.edges.empty() && is_one_axis(rows) && is_one_axis(depth)) {
    const Value windows =
        builder.reshape(input_view(builder, sum, concat(rows, depth)), {spec.rows(), spec.depth()});
    result = ir::dot(builder, windows, dense_weights(), {{}, {}, {1}, {0}}, type);
  } else if (const auto tiled = as_winograd(sum, spec, false)) {
    result = call_winograd(builder, {*tiled, spec, machine}, sum.input, dense_weights(), shape);
  } else if (const auto transposed = as_winograd(sum, spec, true)) {
    result = ir::call_routine(builder, gradient_routine({*transposed, spec, machine}),
                              {sum.input, dense_weights()}, {shape})[0];
  } else {
    const Value weights = place_weights(builder, sum, depth, spec.weights);
    result = ir::call_routine(builder, convolution_routine(spec, sum.images, machine),
                              {sum.input, weights}, {shape})[0];
  }
  return builder.broadcast(builder.reshape(result, shape.dims), sum.result_dims(), order);
}

Value contract_depthwise(Builder& builder, const Contraction& sum) {
  const Dims group = sum.with_roles({Group});
  const library::DepthwiseSpec spec{
      sum.images, sum.spatial.size() == 2 ? sum.spatial[0].sliding : library::Sliding(),
      sum.spatial.back().sliding, sum.loops[group[0]].size};
  const Value weights = kernel_view(builder, sum, concat(sum.with_roles({Depth}), group));
  return ir::call_routine(builder, depthwise_routine(spec), {sum.input, weights},
                          {{sum.input.type(), sum.result_dims()}})[0];
}

}  // namespace nybble::opt
