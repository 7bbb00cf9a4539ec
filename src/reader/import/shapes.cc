// Constants, and the ops that rearrange elements. A dynamic_* op is its static twin, with operands
// that are known at compile time.
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

using ir::Value;
using ir::Values;

Values import_constant(Site& site) {
  return {site.importer.constant(site.attributes.get("value"))};
}

Values import_iota(Site& site) {
  return {site.builder.iota(site.result_shape(), site.attributes.integer("iota_dimension"))};
}

Values import_dynamic_iota(Site& site) {
  const Shape shape{site.result_element(), constant_integers(site.operand(), "the output shape")};
  return {site.builder.iota(shape, site.attributes.integer("iota_dimension"))};
}

Values import_broadcast(Site& site) {
  const Value x = site.operand();
  const Dims leading = site.attributes.integers("broadcast_sizes");
  Dims axes = sequence(x.rank());
  for (int64_t& axis : axes) axis += std::ssize(leading);
  return {site.builder.broadcast(x, concat(leading, x.dims()), axes)};
}

Values import_broadcast_in_dim(Site& site) {
  const Dims dims = site.operands.size() == 1
                        ? site.result_shape().dims
                        : constant_integers(site.operand(1), "the output dimensions");
  return {site.builder.broadcast(site.operand(), dims,
                                 site.attributes.integers("broadcast_dimensions"))};
}

Values import_reshape(Site& site) {
  const Dims dims = site.operands.size() == 1
                        ? site.result_shape().dims
                        : constant_integers(site.operand(1), "the output shape");
  return {site.builder.reshape(site.operand(), dims)};
}

Values import_transpose(Site& site) {
  return {site.builder.transpose(site.operand(), site.attributes.integers("permutation"))};
}

Values import_reverse(Site& site) {
  return {site.builder.reverse(site.operand(), site.attributes.integers("dimensions"))};
}

Values import_concatenate(Site& site) {
  return {site.builder.concatenate(site.operands, site.attributes.integer("dimension"))};
}

Values import_slice(Site& site) {
  return {site.builder.slice(site.operand(), site.attributes.integers("start_indices"),
                             site.attributes.integers("limit_indices"),
                             site.attributes.integers("strides"))};
}

Values import_pad(Site& site) {
  return {site.builder.pad(
      site.operand(0), site.operand(1), site.attributes.integers("edge_padding_low"),
      site.attributes.integers("edge_padding_high"), site.attributes.integers("interior_padding"))};
}

Values import_dynamic_pad(Site& site) {
  return {site.builder.pad(site.operand(0), site.operand(1),
                           constant_integers(site.operand(2), "the low padding"),
                           constant_integers(site.operand(3), "the high padding"),
                           constant_integers(site.operand(4), "the interior padding"))};
}

// The start may vary at run time if the limit is the start plus a constant, as JAX writes it.
Values import_real_dynamic_slice(Site& site) {
  ir::Builder& builder = site.builder;
  const Value start = site.operand(1);
  const Value limit = site.operand(2);
  const Dims strides = constant_integers(site.operand(3), "the strides");
  const bool is_window = limit.op() == ir::Op::Add && limit.node->operands[0] == start;
  if (!is_window) {
    return {builder.slice(site.operand(0), constant_integers(start, "the start indices"),
                          constant_integers(limit, "the limit indices"), strides)};
  }
  const Dims sizes = constant_integers(limit.node->operands[1], "the slice sizes");
  Values starts;
  for (int64_t axis = 0; axis < start.count(); ++axis) {
    starts.push_back(builder.reshape(builder.slice_axis(start, 0, axis, axis + 1), {}));
  }
  const Value window = builder.dynamic_slice(site.operand(0), starts, sizes);
  return {builder.slice(window, Dims(sizes.size()), sizes, strides)};
}

int64_t dimension_attribute(const Site& site) {
  const int64_t axis = site.attributes.integer("dimension");
  validate_axes({&axis, 1}, site.operand().rank(), "the dimension");
  return axis;
}

Values import_get_dimension_size(Site& site) {
  const int64_t size = site.operand().dims()[dimension_attribute(site)];
  require(size <= INT32_MAX, "the size {} does not fit in an i32", size);
  return {site.builder.splat_bits({ElementType::I32, {}}, size)};
}

Values import_set_dimension_size(Site& site) {
  require(site.operand(1).rank() == 0, "the size must be a scalar");
  const int64_t size = constant_integers(site.operand(1), "the size")[0];
  return {site.builder.slice_axis(site.operand(0), dimension_attribute(site), 0, size)};
}

constexpr OpImporter kImporters[] = {
    {"arith.constant", 0, import_constant},
    {"chlo.constant", 0, import_constant, Quantized::Stored},
    {"sdy.constant", 0, import_constant, Quantized::Stored},
    {"stablehlo.broadcast", 1, import_broadcast, Quantized::Moved},
    {"stablehlo.broadcast_in_dim", 1, import_broadcast_in_dim, Quantized::Moved},
    {"stablehlo.concatenate", kVariadic, import_concatenate, Quantized::Moved},
    {"stablehlo.constant", 0, import_constant, Quantized::Stored},
    {"stablehlo.dynamic_broadcast_in_dim", 2, import_broadcast_in_dim, Quantized::Moved},
    {"stablehlo.dynamic_iota", 1, import_dynamic_iota},
    {"stablehlo.dynamic_pad", 5, import_dynamic_pad, Quantized::Moved},
    {"stablehlo.dynamic_reshape", 2, import_reshape, Quantized::Moved},
    {"stablehlo.get_dimension_size", 1, import_get_dimension_size, Quantized::Stored},
    {"stablehlo.iota", 0, import_iota},
    {"stablehlo.pad", 2, import_pad, Quantized::Moved},
    {"stablehlo.real_dynamic_slice", 4, import_real_dynamic_slice, Quantized::Moved},
    {"stablehlo.reshape", 1, import_reshape, Quantized::Moved},
    {"stablehlo.reverse", 1, import_reverse, Quantized::Moved},
    {"stablehlo.set_dimension_size", 2, import_set_dimension_size, Quantized::Moved},
    {"stablehlo.slice", 1, import_slice, Quantized::Moved},
    {"stablehlo.transpose", 1, import_transpose, Quantized::Moved},
};

}  // namespace

OpImporters shape_importers() { return kImporters; }

}  // namespace nybble::reader
