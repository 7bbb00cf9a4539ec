#include "opt/dots/tables.h"

#include <algorithm>
#include <map>

#include "base/walk.h"
#include "ir/match.h"
#include "library/matmul/operands/formats.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

constexpr int kMostSteps = 32;

// Computes an array again, with each code once in place of the array of codes.
class Tabulator {
 public:
  Tabulator(ir::Builder& builder, int bits) : builder_(builder), bits_(bits), count_(1 << bits) {}

  Value codes() const { return codes_; }

  std::optional<Value> tabulate(Value value) {
    value = ir::strip_reshapes(value);
    if (const auto known = done_.find(value.id()); known != done_.end()) return known->second;
    if (++steps_ > kMostSteps) return std::nullopt;
    const std::optional<Value> table = compute(value);
    if (table) done_.emplace(value.id(), *table);
    return table;
  }

 private:
  std::optional<Value> compute(Value value) {
    const ir::Node& node = *value.node;
    const auto is_zero = [](int64_t stride) { return stride == 0; };
    if (node.op == Op::View && std::ranges::all_of(node.attrs<ir::ViewAttrs>().strides, is_zero)) {
      return builder_.view(node.operands[0], {count_}, {0}, node.attrs<ir::ViewAttrs>().offset);
    }
    if (bit_width(value.type()) == bits_) return every_code(value);
    if (node.op == Op::Reduce && node.operands[0].count() == value.count()) return unreduced(node);

    ir::Node draft = node;
    size_t first_operand = 0;
    if (node.op == Op::Gather) {
      const auto& gather = node.attrs<ir::GatherAttrs>();
      if (!std::ranges::all_of(merge_axes(value.dims(), gather.strides).strides, is_zero))
        return std::nullopt;
      draft.attributes = ir::GatherAttrs{{0}, gather.ranges};
      first_operand = 1;
    } else if (node.kind() != ir::OpKind::Elementwise) {
      return std::nullopt;
    }
    for (size_t i = first_operand; i < draft.operands.size(); ++i) {
      const std::optional<Value> operand = tabulate(draft.operands[i]);
      if (!operand) return std::nullopt;
      draft.operands[i] = *operand;
    }
    draft.shapes = {{value.type(), {count_}}};
    return builder_.add(std::move(draft))[0];
  }

  std::optional<Value> every_code(Value codes) {
    if (codes_) return std::nullopt;
    codes_ = codes;
    const Tensor all = Tensor::zeros({codes.type(), {count_}});
    for (int64_t code = 0; code < count_; ++code) all.set_bits(code, code);
    return builder_.constant(all);
  }

  // `take` checks its bounds with a reduction over one element.
  std::optional<Value> unreduced(const ir::Node& node) {
    const std::optional<Op> op = ir::monoid_of(*node.regions[0]);
    if (!op || node.operands.size() != 2) return std::nullopt;
    const std::optional<Value> only = tabulate(node.operands[0]);
    if (!only) return std::nullopt;
    return builder_.binary(*op, builder_.broadcast(node.operands[1], {count_}), *only);
  }

  ir::Builder& builder_;
  int bits_;
  int64_t count_;
  Value codes_;
  std::map<int64_t, Value> done_;
  int steps_ = 0;
};

}  // namespace

std::optional<Lookup> as_lookup(ir::Builder& builder, Value array) {
  if (bit_width(array.type()) <= 4) return std::nullopt;
  // The narrowest codes come first, since they may pass through a wider type.
  for (const library::WeightFormat& format : library::kWeightFormats) {
    if (format.coding != library::Coding::Table) continue;
    Tabulator tabulator(builder, format.bits);
    const std::optional<Value> table = tabulator.tabulate(array);
    if (table && tabulator.codes())
      return Lookup{tabulator.codes(), builder.convert(*table, ElementType::F32)};
  }
  return std::nullopt;
}

}  // namespace nybble::opt::dots
