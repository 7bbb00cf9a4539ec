// The ops that apply a region to elements and to windows of them.
#include <algorithm>

#include "base/arithmetic.h"
#include "expand/wide_windows.h"
#include "ir/match.h"
#include "ir/window.h"
#include "reader/import/scalar_regions.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

using Window = std::vector<ir::Window>;

constexpr std::string_view kWindowLists[] = {"window_dimensions", "window_strides",
                                             "base_dilations", "window_dilations", "padding"};

// JAX has a custom call for windows of symbolic size, whose last operands are these lists.
size_t window_operands(const Site& site) {
  return site.op.name == "stablehlo.custom_call" ? std::size(kWindowLists) : 0;
}

Window read_window(const Site& site, int rank) {
  const auto list = [&](size_t index, const Dims& otherwise) {
    const std::string_view name = kWindowLists[index];
    if (const size_t count = window_operands(site)) {
      return constant_integers(site.operand(site.operands.size() - count + index), name);
    }
    return site.attributes.find(name) ? site.attributes.integers(name) : otherwise;
  };
  const auto per_axis = [&](size_t index) {
    Dims values = list(index, Dims(rank, 1));
    require(values.size() == rank && std::ranges::all_of(values, [](int64_t x) { return x > 0; }),
            "{} should be {} positive numbers, not {}", kWindowLists[index], rank, values);
    return values;
  };
  const Dims sizes = per_axis(0);
  const Dims strides = per_axis(1);
  const Dims base_dilations = per_axis(2);
  const Dims dilations = per_axis(3);
  const Dims padding = list(4, Dims(2 * rank));
  require(padding.size() == 2 * rank, "padding should be {} pairs, not {}", rank, padding);
  Window window;
  for (int i = 0; i < rank; ++i) {
    window.push_back({sizes[i], strides[i], padding[2 * i], padding[2 * i + 1], base_dilations[i],
                      dilations[i]});
  }
  return window;
}

// A view with an axis for each of x, which places the window, and then the window's own axes.
Value slide(Builder& builder, Value x, Value fill, Window window) {
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    ir::Window& along = window[axis];
    x = ir::gather_sparse_windows(builder, x, fill, axis, along);
    dims.push_back(along.positions(x.dims()[axis]));
  }
  for (const ir::Window& along : window) {
    if (along.taps > 1) dims.push_back(along.taps);
  }
  // Negative padding may cut more than there is.
  if (std::ranges::count(dims, 0) > 0) return builder.broadcast(fill, dims);

  const Value padded = ir::pad_for_window(builder, x, fill, window);
  const Dims dense = row_major_strides(padded.dims());
  Dims strides;
  for (int axis = 0; axis < x.rank(); ++axis) {
    strides.push_back(dims[axis] > 1 ? window[axis].stride * dense[axis] : 0);
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (window[axis].taps > 1) strides.push_back(window[axis].tap_dilation * dense[axis]);
  }
  return builder.view(padded, dims, strides);
}

Dims window_axes(Value windows, int rank) { return other_axes(windows.rank(), sequence(rank)); }

// JAX writes cumsum and its kin as a window as long as the axis, padded on one side.
std::optional<ir::CumulateAttrs> as_cumulative(const Window& window, const Dims& dims) {
  std::optional<ir::CumulateAttrs> found;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const ir::Window& along = window[axis];
    const auto [least, most] = std::minmax(along.pad_low, along.pad_high);
    if (along.stride != 1 || along.input_dilation != 1 || along.tap_dilation != 1 || least != 0 ||
        most != along.taps - 1) {
      return std::nullopt;
    }
    if (along.taps == 1) continue;
    if (found || along.taps != dims[axis]) return std::nullopt;
    found = {static_cast<int64_t>(axis), along.pad_low == 0};
  }
  return found;
}

ir::Region with_sides_swapped(const ir::Graph& combiner) {
  return ir::make_region(ir::shapes_of(combiner.parameters), [&](Builder& builder, Values x) {
    std::rotate(x.begin(), x.begin() + std::ssize(x) / 2, x.end());
    return builder.inline_graph(combiner, x);
  });
}

// The second set is the initial values.
Combination read_reduction(const Site& site) {
  const int64_t own = std::ssize(site.operands) - static_cast<int64_t>(window_operands(site));
  require(own > 0 && own % 2 == 0, "expected inputs and as many initial values");
  const size_t count = own / 2;
  return read_combination(site, site.body(), {.count = count, .inputs = 0, .more = count});
}

Values import_reduce(Site& site) {
  const auto [combiner, inputs, initial] = read_reduction(site);
  return reduce_with(site.builder, combiner, inputs, initial,
                     site.attributes.integers("dimensions"));
}

std::optional<Op> monoid_from_identity(const Closure& combiner, Value initial) {
  const std::optional<Op> monoid =
      is_elementwise(combiner) ? ir::monoid_of(combiner.graph()) : std::nullopt;
  if (!monoid || is_complex(initial.type())) return std::nullopt;
  const bool is_identity = ir::splat_bits(initial) == ir::identity_bits(*monoid, initial.type()) ||
                           (monoid == Op::Add && ir::splat_number(initial) == 0);
  return is_identity ? monoid : std::nullopt;
}

Values import_reduce_window(Site& site) {
  auto [combiner, inputs, initial] = read_reduction(site);
  const int rank = inputs[0].rank();
  Window window = read_window(site, rank);
  const std::optional<ir::CumulateAttrs> cumulative = as_cumulative(window, inputs[0].dims());
  if (cumulative && is_elementwise(combiner)) {
    if (cumulative->reverse && !ir::monoid_of(combiner.graph())) {
      combiner.regions[0] = with_sides_swapped(combiner.graph());
    }
    return site.builder.add({Op::Cumulate, join(inputs, initial), ir::shapes_of(inputs),
                             *cumulative, combiner.regions});
  }
  if (const std::optional<Op> monoid = monoid_from_identity(combiner, initial[0])) {
    for (int axis = 0; axis < rank; ++axis)
      window[axis] = window[axis].trimmed(inputs[0].dims()[axis]);
    if (const Value staged =
            expand::reduce_wide_windows(site.builder, inputs[0], initial[0], *monoid, window))
      return {staged};
  }
  Values windows;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(inputs[i].dims() == inputs[0].dims(), "the dimensions of {} and {} differ",
            inputs[0].shape(), inputs[i].shape());
    windows.push_back(slide(site.builder, inputs[i], initial[i], window));
  }
  return reduce_with(site.builder, combiner, windows, initial, window_axes(windows[0], rank));
}

// Combines (value, position) pairs: the earlier stays if `select` says so. Padding has position -1,
// and is never selected.
Closure selection_combiner(const Closure& select, ElementType position_type) {
  const Values& parameters = select.graph().parameters;
  const Shape position{position_type, {}};
  std::vector<Shape> shapes = {parameters[0].shape(), position, parameters[1].shape(), position};
  for (const Value capture : select.captures) shapes.push_back(capture.shape());
  ir::Region region = ir::make_region(shapes, [&](Builder& builder, const Values& x) {
    const Values arguments = join({x[0], x[2]}, {x.begin() + 4, x.end()});
    const Value chosen = builder.inline_graph(select.graph(), arguments)[0];
    const Value zero = builder.splat(position, 0);
    const Value stays =
        builder.binary(Op::Or, builder.binary(Op::Less, x[3], zero),
                       builder.binary(Op::And, builder.binary(Op::LessEqual, zero, x[1]), chosen));
    return Values{builder.select(stays, x[0], x[2]), builder.select(stays, x[1], x[3])};
  });
  return {{std::move(region)}, select.captures};
}

int64_t windows_over_an_element(const Window& window, const Dims& positions) {
  int64_t count = 1;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const ir::Window& along = window[axis];
    const int64_t most = along.tap_dilation == 1 ? ceil_div(along.taps, along.stride) : along.taps;
    count *= std::min(most, positions[axis]);
  }
  return count;
}

// Flat positions as an index for each axis that the window moves along. That takes divisions, but
// shows which axes processes can share. A position of -1 stays out of range.
Values indices_by_axis(Builder& builder, Value positions, const Dims& dims, const Window& window,
                       ir::ScatterAttrs& attrs) {
  const Dims dense = row_major_strides(dims);
  const auto with = [&](Op op, Value x, int64_t number) {
    return builder.binary(op, x, builder.splat_bits(x.shape(), number));
  };
  const Value is_nowhere = with(Op::Less, positions, 0);
  Values indices;
  attrs.ranges.clear();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const ir::Window& along = window[axis];
    if (along.taps == 1 && along.pad_low == 0 && along.stride == 1 &&
        along.padded_size(dims[axis]) == dims[axis] && along.input_dilation == 1) {
      attrs.strides[axis] = dense[axis];
      continue;
    }
    const Value index = with(Op::Remainder, with(Op::Divide, positions, dense[axis]), dims[axis]);
    indices.push_back(builder.select(is_nowhere, positions, index));
    attrs.ranges.push_back({dims[axis] - 1, dense[axis]});
  }
  return indices;
}

Values import_select_and_scatter(Site& site) {
  Builder& builder = site.builder;
  const Value x = site.operand(0);
  const Closure select = close_scalar_region(site, site.regions(2)[0], 2);
  require(select.graph().results.size() == 1 && select.graph().parameters[0].type() == x.type() &&
              select.graph().parameters[1].type() == x.type(),
          "the select region must compare two {} scalars", x.type());
  const Window window = read_window(site, x.rank());

  const Value positions = flat_positions(builder, x.dims());
  const Values nothing = {builder.scalar(x.type(), 0), builder.scalar(positions.type(), -1)};
  const Values windows = {slide(builder, x, nothing[0], window),
                          slide(builder, positions, nothing[1], window)};
  const Value selected = reduce_with(builder, selection_combiner(select, positions.type()), windows,
                                     nothing, window_axes(windows[0], x.rank()))[1];

  const auto [scatter, source, initial] =
      read_combination(site, site.regions(2)[1], {.count = 1, .inputs = 1, .more = 2});
  require(source[0].dims() == selected.dims(), "the source is {}, but there are {} windows",
          source[0].shape(), selected.dims());
  ir::ScatterAttrs attrs{.strides = Dims(x.rank()),
                         .ranges = {{x.count() - 1, 1}},
                         .most_repeats = windows_over_an_element(window, selected.dims())};
  const Values indices = site.importer.options().grid.spans_processes() && x.count() > 0
                             ? indices_by_axis(builder, selected, x.dims(), window, attrs)
                             : Values{selected};
  return scatter_with(builder, scatter, {builder.broadcast(initial[0], x.dims())}, source, indices,
                      attrs);
}

Values import_map(Site& site) {
  require(site.attributes.integers("dimensions") == sequence(site.operand().rank()),
          "the dimensions must be all those of {}, in order", site.operand().shape());
  const Closure function = close_scalar_region(site, site.regions(1)[0], site.operands.size());
  for (size_t i = 0; i < site.operands.size(); ++i) {
    require(function.graph().parameters[i].type() == site.operands[i].type(),
            "the region does not take the elements of {}", site.operands[i].shape());
  }
  return apply_to_elements(site.builder, function, site.operands);
}

constexpr OpImporter kImporters[] = {
    {"custom_call stablehlo.dynamic_reduce_window", kVariadic, import_reduce_window,
     Quantized::Stored},
    {"stablehlo.map", kVariadic, import_map, Quantized::Stored},
    {"stablehlo.reduce", kVariadic, import_reduce, Quantized::Stored},
    {"stablehlo.reduce_window", kVariadic, import_reduce_window, Quantized::Stored},
    {"stablehlo.select_and_scatter", 3, import_select_and_scatter, Quantized::Stored},
};

}  // namespace

OpImporters reduction_importers() { return kImporters; }

}  // namespace nybble::reader
