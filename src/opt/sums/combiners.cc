#include "opt/sums/combiners.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/match.h"
#include "kernel/lowering/elementwise.h"
#include "kernel/nest/elements.h"

namespace nybble::opt {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;
using kernel::Reg;
using Regs = std::vector<Reg>;

constexpr int kTrials = 12;
// Constants such as log(2) may have been rounded to f32.
constexpr double kTolerance = 0x1p-20;

bool rounds(const ir::Node& node) {
  return is_float(node.shape().type) &&
         (node.op == Op::Add || node.op == Op::Subtract || node.op == Op::MultiplyAdd);
}

// Evaluates a region as the kernel builder folds constants.
class Trials {
 public:
  explicit Trials(const ir::Graph& combiner) : combiner_(widened(combiner, ElementType::F64)) {}

  // Nothing if some op does not fold.
  std::optional<bool> associates(double scale, bool is_signed) {
    const Regs a = sample(scale, is_signed);
    const Regs b = sample(scale, is_signed);
    const Regs c = sample(scale, is_signed);
    const Regs left = combine(combine(a, b), c);
    const Regs right = combine(a, combine(b, c));
    for (size_t i = 0; i < left.size(); ++i) {
      if (!left[i].constant_bits() || !right[i].constant_bits()) return std::nullopt;
      if (left[i].constant_bits() == right[i].constant_bits()) continue;
      if (!kernel::is_float(left[i].type())) return false;
      const double x = decode_number(*left[i].constant_bits(), ElementType::F64);
      const double y = decode_number(*right[i].constant_bits(), ElementType::F64);
      const bool are_close = std::abs(x - y) <= kTolerance * std::max(std::abs(x), scale);
      if (!are_close && !(std::isnan(x) && std::isnan(y))) return false;
    }
    return true;
  }

 private:
  Regs sample(double scale, bool is_signed) {
    Regs values;
    for (const Value result : combiner_->results) {
      state_ = hash_combine(state_, 1);
      const double fraction = static_cast<double>(state_ >> 11) * 0x1p-53;
      const ElementType type = result.type();
      const uint64_t bits =
          is_float(type) ? encode_number(scale * (is_signed ? 2 * fraction - 1 : fraction), type)
          : type == ElementType::Bool ? state_ >> 63
                                      : (1 + (state_ >> 61)) & low_mask(bit_width(type));
      values.push_back(kernel::immediate(code_, type, bits));
    }
    return values;
  }

  Regs combine(Regs a, const Regs& b) {
    a.insert(a.end(), b.begin(), b.end());
    return kernel::apply_region(code_, *combiner_, a);
  }

  ir::Region combiner_;
  kernel::Builder code_;
  uint64_t state_ = 0;
};

}  // namespace

ir::Region widened(const ir::Graph& region, ElementType type) {
  const auto wide = [&](ElementType own) {
    return is_float(own) && bit_width(own) < bit_width(type) ? type : own;
  };
  std::vector<Shape> shapes = ir::shapes_of(region.parameters);
  for (Shape& shape : shapes) shape.type = wide(shape.type);
  return ir::make_region(shapes, [&](ir::Builder& builder, const Values& parameters) {
    Values values(region.value_count);
    for (size_t i = 0; i < shapes.size(); ++i) values[region.parameters[i].id()] = parameters[i];
    for (const auto& node : region.nodes) {
      if (node->op == Op::Parameter) continue;
      const bool needs_own_types = node->kind() == ir::OpKind::Source || node->op == Op::Bitcast ||
                                   node->op == Op::ReducePrecision;
      ir::Node draft = *node;
      for (Value& operand : draft.operands) {
        const Value known = values[operand.id()];
        operand = needs_own_types ? builder.convert(known, operand.type()) : known;
      }
      const ElementType result = wide(node->shape().type);
      if (!needs_own_types) draft.shapes[0].type = result;
      values[node->first_value_id] = builder.convert(builder.add(std::move(draft))[0], result);
    }
    Values results = region.results;
    for (Value& result : results) result = values[result.id()];
    return results;
  });
}

bool rounds_and_is_associative(const ir::Graph& combiner) {
  if (!ir::contains(combiner, rounds)) return false;
  constexpr double kScales[] = {1, 8, 1e4};
  Trials trials(combiner);
  int passed = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::optional<bool> holds = trials.associates(kScales[trial % 3], trial >= 3);
    if (holds == false) return false;
    passed += holds ? 1 : 0;
  }
  return 2 * passed >= kTrials;
}

}  // namespace nybble::opt
