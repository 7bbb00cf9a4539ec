// Gathers and scatters.
#include <algorithm>

#include "reader/import/scalar_regions.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

// The dimension numbers of a gather, or under other names those of a scatter. The "windows" are a
// gather's result or a scatter's updates.
struct Numbers {
  Dims window_axes;    // Of the windows: those that run along the operand.
  Dims collapsed;      // Of the operand: those that the windows lack.
  Dims operand_batch;  // Of the operand: those that go in step with `index_batch` of the indices.
  Dims index_batch;
  Dims indexed;  // Of the operand: the one that each component of an index moves along.
  int64_t index_vector_axis;
};

struct NumberNames {
  std::string_view window_axes, collapsed, operand_batch, index_batch, indexed;
};

constexpr NumberNames kGatherNames = {"offset_dims", "collapsed_slice_dims",
                                      "operand_batching_dims", "start_indices_batching_dims",
                                      "start_index_map"};
constexpr NumberNames kScatterNames = {"update_window_dims", "inserted_window_dims",
                                       "input_batching_dims", "scatter_indices_batching_dims",
                                       "scatter_dims_to_operand_dims"};

class Indexing {
 public:
  Indexing(const Site& site, const NumberNames& names, Value operand, Value indices)
      : operand_(operand),
        indices_(indices),
        numbers_{site.attributes.integers(names.window_axes),
                 site.attributes.integers(names.collapsed),
                 site.attributes.integers(names.operand_batch),
                 site.attributes.integers(names.index_batch),
                 site.attributes.integers(names.indexed),
                 site.attributes.integer("index_vector_dim", 0)} {
    const Numbers& n = numbers_;
    require(is_integer(indices.type()), "the indices are {}, not integers", indices.shape());
    require(n.index_vector_axis >= 0 && n.index_vector_axis <= indices.rank(),
            "index_vector_dim {} is out of range for {}", n.index_vector_axis, indices.shape());
    const bool has_vectors = n.index_vector_axis < indices.rank();
    const Dims vector_axes = has_vectors ? Dims{n.index_vector_axis} : Dims{};
    require(n.indexed.size() == (has_vectors ? indices.dims()[n.index_vector_axis] : 1),
            "{} {} does not suit indices of {}", names.indexed, n.indexed, indices.shape());
    validate_axes(concat(n.indexed, n.operand_batch), operand.rank(), names.indexed);
    validate_axes(concat(n.collapsed, n.operand_batch), operand.rank(), names.collapsed);
    validate_axes(concat(n.index_batch, vector_axes), indices.rank(), names.index_batch);
    require(pick(operand.dims(), n.operand_batch) == pick(indices.dims(), n.index_batch),
            "the batching dimensions of {} and {} differ", operand.shape(), indices.shape());

    spanned_ = other_axes(operand.rank(), concat(n.collapsed, n.operand_batch));
    index_axes_ = other_axes(indices.rank(), vector_axes);
    require(n.window_axes.size() == spanned_.size() && std::ranges::is_sorted(n.window_axes),
            "{} should be {} ascending dimensions, not {}", names.window_axes, spanned_.size(),
            n.window_axes);
    validate_axes(n.window_axes, rank(), names.window_axes);
    batch_axes_ = other_axes(rank(), n.window_axes);
  }

  // From the window's size along each axis of the operand, to the dimensions of the windows.
  Dims dims_of(const Dims& sizes) const {
    require(sizes.size() == operand_.rank(), "slice sizes {} do not suit {}", sizes,
            operand_.shape());
    for (int axis = 0; axis < operand_.rank(); ++axis) {
      const int64_t size = operand_.dims()[axis];
      const int64_t most = std::ranges::count(spanned_, axis) > 0 ? size : 1;
      require(sizes[axis] >= 0 && sizes[axis] <= most, "a window of {} does not fit in {}", sizes,
              operand_.shape());
    }
    Dims dims(rank());
    place(pick(sizes, spanned_), numbers_.window_axes, dims);
    place(pick(indices_.dims(), index_axes_), batch_axes_, dims);
    return dims;
  }

  // The other way.
  Dims sizes_of(Value windows) const {
    require(windows.rank() == rank(), "the updates are {}, but should have rank {}",
            windows.shape(), rank());
    Dims sizes(operand_.rank(), 1);
    place(pick(windows.dims(), numbers_.window_axes), spanned_, sizes);
    require(dims_of(sizes) == windows.dims(), "updates of {} do not suit indices of {}",
            windows.shape(), indices_.shape());
    return sizes;
  }

  Dims strides() const {
    const Dims dense = row_major_strides(operand_.dims());
    Dims by_index_axis(indices_.rank());
    place(pick(dense, numbers_.operand_batch), numbers_.index_batch, by_index_axis);
    Dims strides(rank());
    place(pick(dense, spanned_), numbers_.window_axes, strides);
    place(pick(by_index_axis, index_axes_), batch_axes_, strides);
    return strides;
  }

  std::vector<ir::IndexRange> ranges(const Dims& sizes) const {
    const Dims dense = row_major_strides(operand_.dims());
    std::vector<ir::IndexRange> ranges;
    for (const int64_t axis : numbers_.indexed) {
      ranges.push_back({operand_.dims()[axis] - std::max<int64_t>(sizes[axis], 1), dense[axis]});
    }
    return ranges;
  }

  // Each component of the index vectors, spread over the windows.
  Values components(Builder& builder, const Dims& dims) const {
    const Dims dense = concat(row_major_strides(indices_.dims()), Dims{0});
    Dims strides(rank());
    place(pick(dense, index_axes_), batch_axes_, strides);
    Values components(numbers_.indexed.size());
    for (int64_t i = 0; i < std::ssize(components); ++i) {
      components[i] = builder.view(indices_, dims, strides, i * dense[numbers_.index_vector_axis]);
    }
    return components;
  }

  bool windows_overlap(const Dims& sizes) const {
    const bool several = product(pick(indices_.dims(), index_axes_)) >
                         product(pick(indices_.dims(), numbers_.index_batch));
    return several && product(pick(sizes, numbers_.indexed)) > 1;
  }

 private:
  static void place(const Dims& values, const Dims& axes, Dims& into) {
    for (size_t i = 0; i < axes.size(); ++i) into[axes[i]] = values[i];
  }

  int rank() const { return static_cast<int>(spanned_.size() + index_axes_.size()); }

  Value operand_;
  Value indices_;
  Numbers numbers_;
  Dims spanned_;     // Of the operand: those that `window_axes` run along.
  Dims index_axes_;  // Of the indices: all but the vector's.
  Dims batch_axes_;  // Of the windows: those that run along `index_axes_`.
};

Values gather(Builder& builder, Value x, const Values& indices, const Dims& dims,
              const ir::GatherAttrs& attrs) {
  const Shape shape{x.type(), dims};
  validate(shape);
  // The spec leaves the result open if there is nothing to gather from.
  if (x.count() == 0) return {builder.splat(shape, 0)};
  if (indices.empty()) return {builder.view(x, dims, attrs.strides)};
  return builder.add({Op::Gather, join({x}, indices), {shape}, attrs});
}

Values import_gather(Site& site) {
  const Indexing indexing(site, kGatherNames, site.operand(0), site.operand(1));
  const Dims sizes = site.operands.size() == 2
                         ? site.attributes.integers("slice_sizes")
                         : constant_integers(site.operand(2), "the slice sizes");
  const Dims dims = indexing.dims_of(sizes);
  return gather(site.builder, site.operand(0), indexing.components(site.builder, dims), dims,
                {indexing.strides(), indexing.ranges(sizes)});
}

// A window that is partly out of bounds is dropped whole, as in XLA. JAX relies on that.
Values import_scatter(Site& site) {
  const size_t count = site.operands.size() / 2;
  require(count > 0 && site.operands.size() == 2 * count + 1,
          "expected inputs, indices, and as many updates as inputs");
  const Indexing indexing(site, kScatterNames, site.operand(0), site.operand(count));
  const Dims sizes = indexing.sizes_of(site.operand(count + 1));
  const auto [combiner, targets, updates] =
      read_combination(site, site.regions(1)[0], {.count = count, .inputs = 0, .more = count + 1});
  return scatter_with(site.builder, combiner, targets, updates,
                      indexing.components(site.builder, updates[0].dims()),
                      {.strides = indexing.strides(),
                       .ranges = indexing.ranges(sizes),
                       .windows_overlap = indexing.windows_overlap(sizes),
                       .most_repeats = site.attributes.flag("unique_indices") ? 1 : 0});
}

Values import_torch_index_select(Site& site) {
  const Value x = site.operand(0);
  const Value index = site.operand(1);
  int64_t axis = site.attributes.integer("dim");
  int64_t batch = site.attributes.integer("batch_dims");
  if (axis < 0) axis += x.rank();
  if (batch < 0) batch += index.rank();
  require(0 <= batch && batch <= axis && axis < x.rank() && batch <= index.rank(),
          "dim {} and batch_dims {} do not suit {} and {}", axis, batch, x.shape(), index.shape());
  Dims dims = x.dims();
  Dims strides = row_major_strides(dims);
  const ir::IndexRange range{dims[axis] - 1, strides[axis]};
  dims.insert(dims.erase(dims.begin() + axis), index.dims().begin() + batch, index.dims().end());
  strides.insert(strides.erase(strides.begin() + axis), index.rank() - batch, 0);
  Dims index_axes = sequence(index.rank());
  for (int64_t i = batch; i < index.rank(); ++i) index_axes[i] += axis - batch;
  return gather(site.builder, x, {site.builder.broadcast(index, dims, index_axes)}, dims,
                {strides, {range}});
}

Values import_dynamic_slice(Site& site) {
  return {site.builder.dynamic_slice(site.operand(0), site.operand_range(1),
                                     site.attributes.integers("slice_sizes"))};
}

Values import_dynamic_update_slice(Site& site) {
  return {
      site.builder.dynamic_update_slice(site.operand(0), site.operand(1), site.operand_range(2))};
}

constexpr OpImporter kImporters[] = {
    {"stablehlo.dynamic_gather", 3, import_gather, Quantized::Moved},
    {"stablehlo.dynamic_slice", kVariadic, import_dynamic_slice, Quantized::Moved},
    {"stablehlo.dynamic_update_slice", kVariadic, import_dynamic_update_slice, Quantized::Moved},
    {"stablehlo.gather", 2, import_gather, Quantized::Moved},
    {"stablehlo.scatter", kVariadic, import_scatter, Quantized::Stored},
    {"stablehlo.torch_index_select", 2, import_torch_index_select, Quantized::Moved},
};

}  // namespace

OpImporters indexing_importers() { return kImporters; }

}  // namespace nybble::reader
