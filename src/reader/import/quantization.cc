#include "reader/import/quantization.h"

#include <algorithm>

#include "base/scalar.h"

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;

// The scales or the zero points, spread over `dims`.
template <class T>
Value spread(ir::Builder& builder, const std::vector<T>& values, const Quantization& quantization,
             const Shape& shape) {
  const Tensor tensor = Tensor::zeros({shape.type, {std::ssize(values)}});
  for (size_t i = 0; i < values.size(); ++i) tensor.set_number(i, static_cast<double>(values[i]));
  const Value list = builder.constant(tensor);
  if (!quantization.axis) return builder.broadcast(builder.reshape(list, {}), shape.dims);
  return builder.broadcast(list, shape.dims, {*quantization.axis});
}

Value dequantize(ir::Builder& builder, Value x, const Type& type) {
  const Quantization& quantization = *type.quantization;
  const Shape wide{bit_width(x.type()) < 32 ? ElementType::I32 : ElementType::I64, x.dims()};
  Value centred = x;
  if (std::ranges::any_of(quantization.zero_points, [](int64_t zero) { return zero != 0; })) {
    centred = builder.binary(Op::Subtract, builder.convert(x, wide.type),
                             spread(builder, quantization.zero_points, quantization, wide));
  }
  const Shape real{quantization.expressed, x.dims()};
  return builder.binary(Op::Multiply, builder.convert(centred, real.type),
                        spread(builder, quantization.scales, quantization, real));
}

Value quantize(ir::Builder& builder, Value x, const Type& type) {
  validate_quantization(type, x.dims());
  const Quantization& quantization = *type.quantization;
  const Shape real{quantization.expressed, x.dims()};
  Value y = builder.binary(Op::Divide, builder.convert(x, real.type),
                           spread(builder, quantization.scales, quantization, real));
  y = builder.binary(Op::Add, y, spread(builder, quantization.zero_points, quantization, real));
  y = builder.binary(Op::Maximum, y, builder.splat(real, static_cast<double>(quantization.min)));
  y = builder.binary(Op::Minimum, y, builder.splat(real, static_cast<double>(quantization.max)));
  return builder.convert(builder.unary(Op::RoundEven, y), type.element);
}

bool have_same_pairs(const Quantization& a, const Quantization& b) {
  // Broadcasting an axis of one element repeats its pair.
  const bool repeats = a.scales.size() == 1;
  if (!repeats && a.scales.size() != b.scales.size()) return false;
  for (size_t i = 0; i < b.scales.size(); ++i) {
    const size_t source = repeats ? 0 : i;
    if (a.scales[source] != b.scales[i] || a.zero_points[source] != b.zero_points[i]) return false;
  }
  return true;
}

// Whether the op turns the axis `from` of its first operand into the axis `to` of its result.
bool maps_axis(const Site& site, int64_t from, Value result, int64_t to) {
  const Dims& dims = site.operand().dims();
  if (site.op.name == "stablehlo.transpose") {
    return site.attributes.integers("permutation")[to] == from;
  }
  if (site.op.name.ends_with("broadcast_in_dim")) {
    return site.attributes.integers("broadcast_dimensions")[from] == to;
  }
  if (site.op.name.ends_with("reshape")) {
    return dims[from] == result.dims()[to] &&
           product(pick(dims, sequence(from))) == product(pick(result.dims(), sequence(to)));
  }
  return to == from + result.rank() - std::ssize(dims);
}

// The op would otherwise leave open in which precision it computes.
void expect_one_expressed_type(const Site& site) {
  const auto is_quantized = [](const Type* type) { return type->quantization != nullptr; };
  if (std::ranges::none_of(site.operand_types, is_quantized) &&
      std::ranges::none_of(site.result_types, is_quantized)) {
    return;
  }
  if (site.op.name == "stablehlo.convert" || site.op.name == "stablehlo.custom_call") return;
  std::optional<ElementType> first;
  for (const auto* types : {&site.operand_types, &site.result_types}) {
    for (const Type* type : *types) {
      const ElementType real = is_quantized(type) ? type->quantization->expressed : type->element;
      if (!is_float(real)) continue;
      if (!first) first = real;
      require(real == *first, "a quantized op cannot mix the expressed types {} and {}", *first,
              real);
    }
  }
}

// The work of these two is done around every op.
ir::Values import_quantize(Site& site) {
  require(is_float(site.operand().type()) && site.result_types.size() == 1 &&
              site.result_types[0]->quantization,
          "expected a float or quantized operand and a quantized result");
  return site.operands;
}

ir::Values import_dequantize(Site& site) {
  require(site.operand_types[0]->quantization != nullptr, "the operand is not quantized");
  return site.operands;
}

constexpr OpImporter kImporters[] = {
    {"stablehlo.uniform_quantize", 1, import_quantize},
    {"stablehlo.uniform_dequantize", 1, import_dequantize},
};

}  // namespace

Value requantize(ir::Builder& builder, Value x, const Type& from, const Type& to) {
  if (have_same_pairs(*from.quantization, *to.quantization)) {
    return builder.convert(x, to.element);
  }
  return quantize(builder, dequantize(builder, x, from), to);
}

void validate_quantization(const Type& type, const Dims& dims) {
  const Quantization& quantization = *type.quantization;
  const auto stored = [&](uint64_t bits) { return decode_integer(bits, type.element); };
  require(bit_width(type.element) <= 32 && stored(lowest_bits(type.element)) <= quantization.min &&
              quantization.min < quantization.max &&
              quantization.max <= stored(highest_bits(type.element)),
          "the storage range of {} is not valid", type);
  const FloatFormat& format = info(quantization.expressed).format;
  const double least = decode_float(1, format);
  const double most = decode_float(largest_finite_bits(format), format);
  for (const double scale : quantization.scales) {
    require(scale >= least && scale <= most,
            "the scales of {} must be positive, and within the range of {}", type,
            quantization.expressed);
  }
  for (const int64_t zero : quantization.zero_points) {
    require(zero >= quantization.min && zero <= quantization.max,
            "the zero point {} is outside the storage range of {}", zero, type);
  }
  const std::optional<int64_t> axis = quantization.axis;
  if (axis) validate_axes({&*axis, 1}, static_cast<int>(dims.size()), "the quantized dimension");
  require(std::ssize(quantization.scales) == (axis ? dims[*axis] : 1),
          "{} does not have one scale for each index of its quantized dimension", type);
}

void expect_same_quantization(const Site& site, Value result) {
  if (site.result_types.empty()) return;
  const Type& to = *site.result_types[0];
  require(!site.operand_types[0]->quantization == !to.quantization,
          "only one of {} and {} is quantized", *site.operand_types[0], to);
  if (!to.quantization) return;
  validate_quantization(to, result.dims());
  for (const Type* from : site.operand_types) {
    if (!from->quantization) continue;
    require(have_same_pairs(*from->quantization, *to.quantization) &&
                from->quantization->expressed == to.quantization->expressed,
            "{} and {} differ in their scales or zero points", *from, to);
    const std::optional<int64_t> before = from->quantization->axis;
    const std::optional<int64_t> after = to.quantization->axis;
    require(before && after ? maps_axis(site, *before, result, *after) : before == after,
            "the quantized dimension of {} does not become that of {}", *from, to);
  }
}

void dequantize_operands(Site& site) {
  expect_one_expressed_type(site);
  for (size_t i = 0; i < site.operands.size(); ++i) {
    const Type& type = *site.operand_types[i];
    if (type.quantization) site.operands[i] = dequantize(site.builder, site.operands[i], type);
  }
}

void quantize_results(const Site& site, ir::Values& results) {
  for (size_t i = 0; i < std::min(results.size(), site.result_types.size()); ++i) {
    const Type& type = *site.result_types[i];
    if (type.quantization) results[i] = quantize(site.builder, results[i], type);
  }
}

OpImporters quantization_importers() { return kImporters; }

}  // namespace nybble::reader
