// Products, convolutions, transforms and factorisations.
#include "expand/linear_algebra.h"

#include <algorithm>

#include "expand/fft.h"
#include "ir/convolution.h"
#include "ir/dot.h"
#include "reader/import/einsum.h"
#include "reader/import/scaled_dot.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

bool wants_highest_precision(const Site& site) {
  const auto is_highest = [](const Attribute* side) { return side->as_string() == "HIGHEST"; };
  return std::ranges::any_of(site.attributes.array("precision_config"), is_highest);
}

ir::DotAttrs read_dot(const Site& site) {
  const Dictionary& attributes = site.attributes;
  return {attributes.integers("lhs_batching_dimensions"),
          attributes.integers("rhs_batching_dimensions"),
          attributes.integers("lhs_contracting_dimensions"),
          attributes.integers("rhs_contracting_dimensions"), wants_highest_precision(site)};
}

// Null without a dot algorithm.
const Type* algorithm_type(const Site& site, std::string_view name) {
  const Attribute* given = site.attributes.find(name);
  return given != nullptr && given->as_type().kind == Type::Kind::Scalar ? given->type : nullptr;
}

// An algorithm of one pass rounds its operands. One of several only approximates plain floats.
Value with_algorithm(const Site& site, Value x, std::string_view precision) {
  const Type* rounded = algorithm_type(site, precision);
  if (rounded == nullptr || !is_float(x.type())) return x;
  if (site.attributes.integer("num_primitive_operations") == 1) {
    x = site.builder.convert(x, rounded->element);
  }
  const Type* sums = algorithm_type(site, "accumulation_type");
  return sums != nullptr && sums->element == ElementType::F64
             ? site.builder.convert(x, ElementType::F64)
             : x;
}

Values import_dot_general(Site& site) {
  ir::DotAttrs attrs = read_dot(site);
  attrs.highest |= algorithm_type(site, "accumulation_type") != nullptr;
  const Values sides = dense_dot_operands(site);
  return {ir::dot(site.builder, with_algorithm(site, sides[0], "lhs_precision_type"),
                  with_algorithm(site, sides[1], "rhs_precision_type"), attrs,
                  site.result_element())};
}

Values import_dot(Site& site) {
  ir::DotAttrs attrs = read_dot(site);
  attrs.lhs_contracting = {site.operand(0).rank() - 1};
  attrs.rhs_contracting = {0};
  return {ir::dot(site.builder, site.operand(0), site.operand(1), attrs, site.result_element())};
}

Values import_einsum(Site& site) {
  return {einsum(site.builder, site.attributes.string("einsum_config"), site.operands,
                 site.result_element())};
}

// A copy of lhs for each group, in a new last axis, with zeros outside the group's range of `axis`.
// `leading` are the axes of lhs that `sizes` may have before its last.
Value split_into_groups(Builder& builder, Value lhs, int64_t axis, Value sizes, Dims leading) {
  require(is_integer(sizes.type()) && sizes.rank() > 0, "the group sizes are {}", sizes.shape());
  sizes = builder.convert(sizes, ElementType::I64);
  const Value ends = builder.add({Op::Cumulate,
                                  {sizes, builder.scalar(sizes.type(), 0)},
                                  {sizes.shape()},
                                  ir::CumulateAttrs{sizes.rank() - 1},
                                  {ir::binary_region(Op::Add, sizes.type())}})[0];
  const Dims dims = concat(lhs.dims(), Dims{sizes.dims().back()});
  if (sizes.rank() == 1) leading.clear();
  leading.push_back(lhs.rank());
  const Value index = builder.iota({sizes.type(), dims}, axis);
  const Value starts = builder.binary(Op::Subtract, ends, sizes);
  const Value inside = builder.binary(
      Op::And, builder.binary(Op::LessEqual, builder.broadcast(starts, dims, leading), index),
      builder.binary(Op::Less, index, builder.broadcast(ends, dims, leading)));
  return builder.select(inside, builder.broadcast(lhs, dims, sequence(lhs.rank())),
                        builder.splat({lhs.type(), dims}, 0));
}

Values import_ragged_dot(Site& site) {
  Builder& builder = site.builder;
  const Value lhs = site.operand(0);
  const Value rhs = site.operand(1);
  ir::DotAttrs attrs = read_dot(site);
  const Dims ragged = site.attributes.integers("lhs_ragged_dimensions");
  const Dims group = site.attributes.integers("rhs_group_dimensions");
  require(ragged.size() == 1, "expected one ragged dimension, not {}", ragged);
  validate_axes(ragged, lhs.rank(), "lhs_ragged_dimensions");
  const Dims paired = concat(attrs.lhs_batch, attrs.lhs_contracting);
  validate_axes(paired, lhs.rank(), "the dimensions of lhs");
  const Dims free = other_axes(lhs.rank(), paired);
  const auto lists = [&](const Dims& axes) { return std::ranges::count(axes, ragged[0]) > 0; };
  require(group.size() == (lists(free) ? 1 : 0), "rhs_group_dimensions {} do not suit {}", group,
          ragged);
  Dims leading = concat(attrs.lhs_batch, lists(free) ? free : attrs.lhs_contracting);
  leading.erase(std::ranges::find(leading, ragged[0]), leading.end());
  const Value groups = split_into_groups(builder, lhs, ragged[0], site.operand(2), leading);
  // Groups of batches change nothing.
  if (lists(attrs.lhs_batch)) return {ir::dot(builder, lhs, rhs, attrs, site.result_element())};
  if (lists(free)) {
    attrs.lhs_contracting.push_back(lhs.rank());
    attrs.rhs_contracting.push_back(group[0]);
    return {ir::dot(builder, groups, rhs, attrs, site.result_element())};
  }
  const Value products = ir::dot(builder, groups, rhs, attrs, site.result_element());
  const Dims first = {std::ssize(attrs.lhs_batch) + std::ssize(free)};
  return {builder.transpose(products, concat(first, other_axes(products.rank(), first)))};
}

Values import_convolution(Site& site) {
  const Dictionary& attributes = site.attributes;
  const auto axes = [&](std::string_view side, std::string_view first, std::string_view second) {
    return concat({attributes.integer(fmt::format("{}_{}_dimension", side, first)),
                   attributes.integer(fmt::format("{}_{}_dimension", side, second))},
                  attributes.integers(fmt::format("{}_spatial_dimensions", side)));
  };
  ir::ConvolutionAttrs attrs{axes("input", "batch", "feature"),
                             axes("kernel", "output_feature", "input_feature"),
                             axes("output", "batch", "feature"),
                             {},
                             attributes.integer("feature_group_count", 1),
                             attributes.integer("batch_group_count", 1),
                             wants_highest_precision(site)};
  const size_t rank = attrs.lhs_axes.size() - 2;
  const auto sized = [](Dims values, std::string_view name, size_t count, int64_t otherwise) {
    if (values.empty()) values.assign(count, otherwise);
    require(values.size() == count, "{} should have {} values, not {}", name, count, values);
    return values;
  };
  const auto per_axis = [&](std::string_view name, int64_t otherwise) {
    return sized(attributes.integers(name), name, rank, otherwise);
  };
  const Dims padding =
      sized(site.operands.size() == 2 ? attributes.integers("padding")
                                      : constant_integers(site.operand(2), "the padding"),
            "padding", 2 * rank, 0);
  const Dims strides = per_axis("window_strides", 1);
  const Dims lhs_dilation = per_axis("lhs_dilation", 1);
  const Dims rhs_dilation = per_axis("rhs_dilation", 1);
  const Dims reversal = per_axis("window_reversal", 0);
  for (size_t i = 0; i < rank; ++i) {
    attrs.windows.push_back({{.stride = strides[i],
                              .pad_low = padding[2 * i],
                              .pad_high = padding[2 * i + 1],
                              .input_dilation = lhs_dilation[i],
                              .tap_dilation = rhs_dilation[i]},
                             reversal[i] != 0});
  }
  return {ir::convolution(site.builder, site.operand(0), site.operand(1), attrs,
                          site.result_element())};
}

Values import_fft(Site& site) {
  using enum expand::FftKind;
  constexpr Enumerator<expand::FftKind> kKinds[] = {
      {"FFT", Forward}, {"IFFT", Inverse}, {"RFFT", RealForward}, {"IRFFT", RealInverse}};
  return {expand::fft(site.builder, site.operand(), enum_attribute(site, "fft_type", kKinds),
                      site.attributes.integers("fft_length"))};
}

Values import_cholesky(Site& site) {
  return {expand::cholesky(site.builder, site.operand(), site.attributes.flag("lower"))};
}

Values import_triangular_solve(Site& site) {
  using enum expand::Transpose;
  constexpr Enumerator<expand::Transpose> kTransposes[] = {
      {"NO_TRANSPOSE", None}, {"TRANSPOSE", Plain}, {"ADJOINT", Adjoint}};
  return {expand::triangular_solve(
      site.builder, site.operand(0), site.operand(1),
      {site.attributes.flag("left_side"), site.attributes.flag("lower"),
       site.attributes.flag("unit_diagonal"), enum_attribute(site, "transpose_a", kTransposes)})};
}

Values import_qr(Site& site) { return expand::qr(site.builder, site.operand()); }

Values import_householder_product(Site& site) {
  return {expand::householder_product(site.builder, site.operand(0), site.operand(1))};
}

constexpr OpImporter kImporters[] = {
    {"chlo.ragged_dot", 3, import_ragged_dot},
    {"custom_call ProductOfElementaryHouseholderReflectors", 2, import_householder_product},
    {"custom_call Qr", 1, import_qr},
    {"stablehlo.cholesky", 1, import_cholesky},
    {"stablehlo.convolution", 2, import_convolution},
    {"stablehlo.dot", 2, import_dot},
    {"stablehlo.dot_general", kVariadic, import_dot_general},
    {"stablehlo.dynamic_conv", 3, import_convolution},
    {"stablehlo.einsum", 2, import_einsum},
    {"stablehlo.fft", 1, import_fft},
    {"stablehlo.triangular_solve", 2, import_triangular_solve},
    {"stablehlo.unary_einsum", 1, import_einsum},
};

}  // namespace

OpImporters linear_algebra_importers() { return kImporters; }

}  // namespace nybble::reader
