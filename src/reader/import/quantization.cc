#include "reader/import/quantization.h"

#include <algorithm>
#include <cmath>
#include <set>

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

void validate(const Type& type) {
  const Quantization& quantization = *type.quantization;
  const auto stored = [&](uint64_t bits) { return decode_integer(bits, type.element); };
  require(bit_width(type.element) <= 32 && stored(lowest_bits(type.element)) <= quantization.min &&
              quantization.min < quantization.max &&
              quantization.max <= stored(highest_bits(type.element)),
          "the storage range of {} is not valid", type);
  for (const double scale : quantization.scales) {
    require(scale > 0 && std::isfinite(scale), "the scales of {} must be positive", type);
  }
}

Value dequantize(ir::Builder& builder, Value x, const Type& type) {
  validate(type);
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
  validate(type);
  const Quantization& quantization = *type.quantization;
  const Shape real{quantization.expressed, x.dims()};
  Value y = builder.binary(Op::Divide, builder.convert(x, real.type),
                           spread(builder, quantization.scales, quantization, real));
  y = builder.binary(Op::Add, y, spread(builder, quantization.zero_points, quantization, real));
  y = builder.binary(Op::Maximum, y, builder.splat(real, static_cast<double>(quantization.min)));
  y = builder.binary(Op::Minimum, y, builder.splat(real, static_cast<double>(quantization.max)));
  return builder.convert(builder.unary(Op::RoundEven, y), type.element);
}

// As a set, because broadcasting an axis of one element repeats its pair.
std::set<std::pair<double, int64_t>> pairs_of(const Quantization& quantization) {
  std::set<std::pair<double, int64_t>> pairs;
  for (size_t i = 0; i < quantization.scales.size(); ++i) {
    pairs.emplace(quantization.scales[i], quantization.zero_points[i]);
  }
  return pairs;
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
  if (pairs_of(*from.quantization) == pairs_of(*to.quantization)) {
    return builder.convert(x, to.element);
  }
  return quantize(builder, dequantize(builder, x, from), to);
}

void expect_one_quantization(const Site& site) {
  if (site.result_types.empty() || !site.result_types[0]->quantization) return;
  const Type& result = *site.result_types[0];
  for (const Type* type : site.operand_types) {
    require(!type->quantization || pairs_of(*type->quantization) == pairs_of(*result.quantization),
            "{} and {} differ in their scales or zero points", *type, result);
  }
}

void dequantize_operands(Site& site) {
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
