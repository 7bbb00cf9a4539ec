#include "kernel/native/narrow_lanes.h"

#include <algorithm>
#include <functional>
#include <optional>

namespace nybble::kernel {
namespace {

struct Range {
  int64_t least = INT32_MIN;
  int64_t most = INT32_MAX;

  static Range of_bits(int bits, bool is_signed) {
    const int64_t count = int64_t{1} << bits;
    return is_signed ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
  }

  bool operator==(const Range&) const = default;
  bool within(Range other) const { return least >= other.least && most <= other.most; }
  Range with(Range other) const {
    return {std::min(least, other.least), std::max(most, other.most)};
  }
  int bits() const {
    return within(of_bits(8, least < 0)) ? 8 : within(of_bits(16, least < 0)) ? 16 : 32;
  }
  // All that its lanes can hold.
  Range widened() const { return bits() == 32 ? Range() : of_bits(bits(), least < 0); }
};

int lane_bits(int64_t bits) { return bits <= 8 ? 8 : bits <= 16 ? 16 : 32; }

class Analysis {
 public:
  explicit Analysis(const Code& code)
      : code_(code), ranges_(code.size()), needed_(code.size()), widths_(code.size()) {}

  // Variables make both directions circular, and both only ever grow.
  std::vector<LaneWidth> run() {
    for (bool is_first = true; find_ranges(is_first);) is_first = false;
    while (find_widths()) {
    }
    return std::move(widths_);
  }

 private:
  std::optional<int64_t> constant(int32_t id) const {
    if (id == kNone || code_[id].prim != Prim::Constant) return std::nullopt;
    return static_cast<int32_t>(code_[id].immediate);
  }

  // The bits that an instruction extends with their sign, as (x << k) >> k does.
  int extended_bits(const Instruction& in) const {
    if (in.prim != Prim::ShrSigned || code_[in.operands[0]].prim != Prim::Shl) return 0;
    const int64_t shift = constant(in.operands[1]).value_or(0);
    const bool is_pair = constant(code_[in.operands[0]].operands[1]) == shift;
    return is_pair && (shift == 16 || shift == 24) ? 32 - static_cast<int>(shift) : 0;
  }

  Range operand_range(const Instruction& in, int i) const {
    return in.operands[i] == kNone ? Range() : ranges_[in.operands[i]];
  }

  Range range_of(const Instruction& in) const {
    const Range a = operand_range(in, 0);
    const Range b = operand_range(in, 1);
    const auto corners = [&](auto op) {
      const auto [least, most] = std::minmax(
          {op(a.least, b.least), op(a.least, b.most), op(a.most, b.least), op(a.most, b.most)});
      return Range{least, most}.within({}) ? Range{least, most} : Range();
    };
    const bool shifts = b.within({0, 31});
    const bool divides = a.least >= 0 && b.least > 0;
    // clang-format off
    switch (in.prim) {
      case Prim::Constant: return {static_cast<int32_t>(in.immediate), static_cast<int32_t>(in.immediate)};
      case Prim::Load: case Prim::Gather: return in.width < 32 ? Range::of_bits(in.width, false) : Range();
      case Prim::Convert: return code_[in.operands[0]].type == Type::Mask ? Range{0, 1} : Range();
      case Prim::Splat: case Prim::Extract: case Prim::Get: case Prim::Variable: return a;
      case Prim::Insert: return a.with(b);
      case Prim::Select: return b.with(operand_range(in, 2));
      case Prim::Add: return corners(std::plus());
      case Prim::Sub: return corners(std::minus());
      case Prim::Mul: return corners(std::multiplies());
      case Prim::Min: return corners([](int64_t x, int64_t y) { return std::min(x, y); });
      case Prim::Max: return corners([](int64_t x, int64_t y) { return std::max(x, y); });
      case Prim::Div: return b.least > 0 ? corners(std::divides()) : Range();
      case Prim::DivUnsigned: return divides ? corners(std::divides()) : Range();
      case Prim::Rem: case Prim::RemUnsigned: return divides ? Range{0, b.most - 1} : Range();
      case Prim::Shl: return shifts ? corners([](int64_t x, int64_t y) { return x << y; }) : Range();
      case Prim::ShrUnsigned: if (a.least < 0) return {}; [[fallthrough]];
      case Prim::ShrSigned: return shifts ? corners([](int64_t x, int64_t y) { return x >> y; }) : Range();
      case Prim::And: if (a.least >= 0 || b.least >= 0) return {0, std::min(a.least >= 0 ? a.most : b.most, b.least >= 0 ? b.most : a.most)}; [[fallthrough]];
      case Prim::Or: case Prim::Xor: return a.with(b).widened();
      case Prim::Popcount: return {0, 32};
      default: return {};
    }
    // clang-format on
  }

  // True if that of a variable grew.
  bool find_ranges(bool is_first) {
    bool grew = false;
    for (size_t id = 0; id < code_.size(); ++id) {
      const Instruction& in = code_[id];
      if (in.type != Type::I32) continue;
      if (in.prim != Prim::Set && (in.prim != Prim::Variable || is_first)) {
        const int bits = extended_bits(in);
        ranges_[id] = bits != 0 ? Range::of_bits(bits, true) : range_of(in);
        continue;
      }
      Range& variable = ranges_[in.prim == Prim::Set ? in.operands[0] : id];
      const Range value = ranges_[in.operands[in.prim == Prim::Set ? 1 : 0]];
      if (value.within(variable)) continue;
      variable = variable.with(value).widened();
      grew = true;
    }
    return grew;
  }

  // The width at which it gives the `own` low bits of its result.
  LaneWidth operands_of(const Instruction& in, int own) const {
    const Range a = operand_range(in, 0);
    const Range b = operand_range(in, 1);
    const Range both = a.with(b);
    const int shiftable = b.within({0, 7}) ? 8 : b.within({0, 15}) ? 16 : 32;
    // clang-format off
    switch (in.prim) {
      case Prim::Splat: case Prim::Extract: case Prim::Insert: case Prim::Select: case Prim::Variable:
      case Prim::Add: case Prim::Sub: case Prim::Mul: case Prim::And: case Prim::Or: case Prim::Xor:
        return {own};
      case Prim::Min: case Prim::Max: case Prim::Equal: case Prim::NotEqual: case Prim::Less:
      case Prim::LessEqual: case Prim::LessUnsigned:
        return {both.bits(), both.least >= 0};
      case Prim::Div: case Prim::Rem: case Prim::DivUnsigned: case Prim::RemUnsigned:
        if (a.least >= 0 && b.least > 0) return {both.bits(), true};
        return {b.least > 0 && in.prim == Prim::Div ? both.bits() : 32};
      case Prim::ShrSigned: case Prim::ShrUnsigned:
        if (shiftable == 32) return {};
        if (a.bits() < 32 && (a.least >= 0 || in.prim == Prim::ShrSigned)) return {std::max(a.bits(), shiftable), a.least >= 0};
        return {lane_bits(own + b.most)};
      case Prim::Shl: return {std::max(own, shiftable)};
      case Prim::Popcount: return {a.least >= 0 ? a.bits() : 32};
      case Prim::Store: return {in.width};
      default: return {};
    }
    // clang-format on
  }

  int own_bits(size_t id) const { return std::min(lane_bits(needed_[id]), ranges_[id].bits()); }

  void need(int32_t id, int bits) {
    if (id != kNone) needed_[id] = std::max(needed_[id], bits);
  }

  // True if the width of a variable changed.
  bool find_widths() {
    bool changed = false;
    for (size_t id = code_.size(); id-- > 0;) {
      const Instruction& in = code_[id];
      const int own = own_bits(id);
      LaneWidth width = operands_of(in, own);
      if (in.type == Type::I32 && extended_bits(in) != 0) {
        width.same_as = code_[in.operands[0]].operands[0];
        need(width.same_as, own);
      } else if (in.prim == Prim::Get) {
        changed |= own > needed_[in.operands[0]];
        need(in.operands[0], own);
      } else if (in.prim == Prim::Set) {
        need(in.operands[1], width.operand_bits = own_bits(in.operands[0]));
      } else if (in.prim != Prim::Shl || needed_[id] != 0) {
        for (const int32_t operand : in.operands) need(operand, width.operand_bits);
      }
      width.bits = own;
      width.is_signed = ranges_[id].least < 0;
      widths_[id] = width;
    }
    return changed;
  }

  const Code& code_;
  std::vector<Range> ranges_;
  std::vector<int> needed_;  // The low bits that its users look at.
  std::vector<LaneWidth> widths_;
};

}  // namespace

std::vector<LaneWidth> find_narrow_lanes(const Code& code) {
  bool has_narrow_memory = false;
  for (const Instruction& in : code) {
    if (in.lanes == 1) continue;
    if (is_float(in.type)) return {};
    has_narrow_memory |= in.width == 8 || in.width == 16;
  }
  return has_narrow_memory ? Analysis(code).run() : std::vector<LaneWidth>();
}

}  // namespace nybble::kernel
