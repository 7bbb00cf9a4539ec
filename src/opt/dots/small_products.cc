#include "opt/dots/small_products.h"

#include <algorithm>
#include <unordered_set>

#include "ir/match.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;

// Counts of multiplications, for each batch or in all. For these any call costs more than the work.
constexpr double kTinyEach = 128;
constexpr double kTinyInAll = 1024;
// Up to these, generated code was faster for f32 and f64 on AVX-512.
constexpr double kSmallEach = 2048;
constexpr double kSmallEachByRows = 4096;  // If the right operand's rows fill vectors.
constexpr double kSmallInAll = 8192;
constexpr double kSmallMatrixOfVector = 4096;
constexpr int64_t kMostShuffledStep = 4;
constexpr int64_t kLanes = 8;
// Each result is computed in line, like an elementwise op.
constexpr double kShallow = 4;
// The elements of the smaller operand.
constexpr double kNarrow = 32;
constexpr double kNarrowMatrixOfVector = 7;

bool is_complex_word(Value word) {
  word = ir::strip_reshapes(word);
  return word.op() == Op::Reinterpret && is_complex(word.node->operands[0].type());
}

bool has_low_bits(const Access& operand) {
  return is_low_bit(operand.array.type()) || comes_from_low_bits(operand.array);
}

// Whether the elements of a matrix are a few apart. A kernel shuffles those into place, where the
// library would copy them one by one.
bool is_spread(Space space, const Access& matrix) {
  const Access traced = space.trace(matrix);
  const Dims strides = space.strides(traced);
  const Dims axes = space.axes({Role::Row, Role::Column, Role::Depth});
  const auto is_shuffled = [&](int64_t axis) {
    return strides[axis] > 1 && strides[axis] <= kMostShuffledStep &&
           space.axis(axis).size >= kLanes;
  };
  return std::ranges::count(pick(strides, axes), 1) == 0 && std::ranges::any_of(axes, is_shuffled);
}

}  // namespace

bool suits_fusion(const Space& space) {
  const auto count = [&](Role role) {
    double total = 1;
    for (const int64_t size : space.sizes(space.axes({role}))) total *= size;
    return total;
  };
  const double rows = count(Role::Row);
  const double columns = count(Role::Column);
  const double depth = count(Role::Depth);
  const double each = rows * columns * depth;
  const double in_all = each * count(Role::Batch);
  if (depth == 1 || rows * columns == 1 || each <= kTinyEach || in_all <= kTinyInAll) return true;

  const bool is_plain = !has_low_bits(space.lhs()) && !has_low_bits(space.rhs());
  if (is_plain && std::min(rows, columns) == 1 &&
      is_spread(space, rows > 1 ? space.lhs() : space.rhs()))
    return true;

  const Dims column_axes = space.axes({Role::Column});
  const bool by_rows = !column_axes.empty() && space.strides(space.rhs())[column_axes.back()] == 1;
  const double narrower = std::min(rows, columns);
  const bool is_small = each <= (by_rows ? kSmallEachByRows : kSmallEach) ||
                        in_all <= (narrower == 1 ? kSmallMatrixOfVector : kSmallInAll);
  // The library adds up several rows of a matrix at once, and needs a few vectors of results.
  const bool is_narrow = narrower == 1 ? std::min(depth, rows * columns) <= kNarrowMatrixOfVector
                                       : depth * narrower <= kNarrow;
  // The library reads low-bit weights in place, where a kernel might store them wide first.
  return (is_small || depth <= kShallow || is_narrow) && is_plain;
}

bool comes_from_low_bits(Value array) {
  constexpr size_t kMostVisits = 64;
  ir::Values pending = {array};
  std::unordered_set<const ir::Node*> seen;
  while (!pending.empty() && seen.size() < kMostVisits) {
    const Value value = pending.back();
    pending.pop_back();
    if (value.count() * 8 < array.count() || !seen.insert(value.node).second) continue;
    const bool unpacks =
        (value.op() == Op::ShiftRightLogical || value.op() == Op::ShiftRightArithmetic) &&
        !is_complex_word(value.node->operands[0]);
    if (unpacks || (value != array && is_low_bit(value.type()))) return true;
    const ir::OpKind kind = value.node->kind();
    if (kind == ir::OpKind::Elementwise || kind == ir::OpKind::Alias ||
        kind == ir::OpKind::Movement) {
      pending.insert(pending.end(), value.node->operands.begin(), value.node->operands.end());
    }
  }
  return false;
}

}  // namespace nybble::opt::dots
