// The three batch_norm ops.
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

// Arithmetic between an operand and its statistics, which have one element for each feature.
// Narrow floats are widened, as a count or a sum of squares would overflow them.
class Features {
 public:
  explicit Features(const Site& site)
      : site_(site),
        builder_(site.builder),
        shape_(site.operand().shape()),
        axis_{site.attributes.integer("feature_index")} {
    require(is_float(shape_.type), "the operand is {}, not floats", shape_);
    validate_axes(axis_, shape_.rank(), "feature_index");
  }

  Value whole(size_t index) const { return widened(index, shape_); }
  Value per_feature(size_t index) const {
    return widened(index, {shape_.type, pick(shape_.dims, axis_)});
  }

  Value apply(Op op, Value x, Value statistic) const {
    return builder_.binary(op, x, builder_.broadcast(statistic, shape_.dims, axis_));
  }
  Value sum(Value x) const { return builder_.reduce(x, other_axes(x.rank(), axis_), Op::Add); }
  Value average(Value sums) const {
    const int64_t count = product(pick(shape_.dims, other_axes(shape_.rank(), axis_)));
    return builder_.binary(Op::Divide, sums,
                           builder_.splat(sums.shape(), static_cast<double>(count)));
  }
  Value standardize(Value x, Value mean, Value variance) const {
    return apply(Op::Divide, apply(Op::Subtract, x, mean), deviation(variance));
  }
  Value deviation(Value variance) const {
    const Value epsilon = builder_.splat(variance.shape(), site_.attributes.number("epsilon"));
    return builder_.unary(Op::Sqrt, builder_.binary(Op::Add, variance, epsilon));
  }
  // Operands 1 and 2 are the scale and the offset.
  Value normalize(Value mean, Value variance) const {
    const Value scaled = apply(Op::Multiply, standardize(whole(0), mean, variance), per_feature(1));
    return apply(Op::Add, scaled, per_feature(2));
  }

  Values narrowed(Values results) const {
    for (Value& result : results) result = builder_.convert(result, shape_.type);
    return results;
  }

 private:
  Value widened(size_t index, const Shape& expected) const {
    const Value x = site_.operand(index);
    require(x.shape() == expected, "operand {} is {}, but should be {}", index, x.shape(),
            expected);
    return is_narrow_float(x.type()) ? builder_.convert(x, ElementType::F32) : x;
  }

  const Site& site_;
  ir::Builder& builder_;
  Shape shape_;
  Dims axis_;
};

Values import_inference(Site& site) {
  const Features features(site);
  return features.narrowed({features.normalize(features.per_feature(3), features.per_feature(4))});
}

Values import_training(Site& site) {
  const Features features(site);
  const Value mean = features.average(features.sum(features.whole(0)));
  const Value centred = features.apply(Op::Subtract, features.whole(0), mean);
  const Value variance =
      features.average(features.sum(site.builder.binary(Op::Multiply, centred, centred)));
  return features.narrowed({features.normalize(mean, variance), mean, variance});
}

Values import_grad(Site& site) {
  ir::Builder& builder = site.builder;
  const Features features(site);
  const Value variance = features.per_feature(3);
  const Value standard = features.standardize(features.whole(0), features.per_feature(2), variance);
  const Value grad = features.whole(4);
  const Value grad_offset = features.sum(grad);
  const Value grad_scale = features.sum(builder.binary(Op::Multiply, grad, standard));
  const Value residual = builder.binary(
      Op::Subtract, features.apply(Op::Subtract, grad, features.average(grad_offset)),
      features.apply(Op::Multiply, standard, features.average(grad_scale)));
  const Value gain =
      builder.binary(Op::Divide, features.per_feature(1), features.deviation(variance));
  return features.narrowed({features.apply(Op::Multiply, residual, gain), grad_scale, grad_offset});
}

constexpr OpImporter kImporters[] = {
    {"stablehlo.batch_norm_grad", 5, import_grad},
    {"stablehlo.batch_norm_inference", 5, import_inference},
    {"stablehlo.batch_norm_training", 3, import_training},
};

}  // namespace

OpImporters normalization_importers() { return kImporters; }

}  // namespace nybble::reader
