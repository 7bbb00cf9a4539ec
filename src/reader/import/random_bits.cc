#include "reader/import/random_bits.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using Pair = std::array<Value, 2>;  // The low word first.

Value with_constant(Builder& b, Op op, Value x, uint64_t constant) {
  return b.binary(op, x, b.splat_bits(x.shape(), constant));
}

Pair split(Builder& b, Value x) {
  return {b.convert(x, ElementType::U32),
          b.convert(with_constant(b, Op::ShiftRightLogical, x, 32), ElementType::U32)};
}

Value merge(Builder& b, Value low, Value high) {
  return b.binary(Op::Or, b.convert(low, ElementType::U64),
                  with_constant(b, Op::ShiftLeft, b.convert(high, ElementType::U64), 32));
}

Value word(Builder& b, Value state, int64_t index, const Dims& dims) {
  return b.view(state, dims, Dims(dims.size()), index);
}

// The counter at `index` of the state, plus each element's position.
Value counters(Builder& b, Value state, int64_t index, const Dims& dims) {
  const Value positions = b.reshape(b.iota({ElementType::U64, {product(dims)}}, 0), dims);
  return b.binary(Op::Add, word(b, state, index, dims), positions);
}

// Interleaves the parts along an axis, and cuts the result to `size` there.
Value interleave(Builder& b, Values parts, int64_t axis, int64_t size) {
  Dims dims = parts[0].dims();
  Dims apart = dims;
  apart.insert(apart.begin() + axis + 1, 1);
  for (Value& part : parts) part = b.reshape(part, apart);
  dims[axis] *= std::ssize(parts);
  return b.slice_axis(b.reshape(b.concatenate(parts, axis + 1), dims), axis, 0, size);
}

Pair threefry(Builder& b, Pair x, Pair key) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const Value keys[] = {key[0], key[1],
                        with_constant(b, Op::Xor, b.binary(Op::Xor, key[0], key[1]), 0x1BD11BDA)};
  x = {b.binary(Op::Add, x[0], keys[0]), b.binary(Op::Add, x[1], keys[1])};
  for (int group = 1; group <= 5; ++group) {
    for (const int rotation : kRotations[(group - 1) % 2]) {
      x[0] = b.binary(Op::Add, x[0], x[1]);
      const Value rotated = b.binary(Op::Or, with_constant(b, Op::ShiftLeft, x[1], rotation),
                                     with_constant(b, Op::ShiftRightLogical, x[1], 32 - rotation));
      x[1] = b.binary(Op::Xor, x[0], rotated);
    }
    x[0] = b.binary(Op::Add, x[0], keys[group % 3]);
    x[1] = b.binary(Op::Add, x[1], with_constant(b, Op::Add, keys[(group + 1) % 3], group));
  }
  return x;
}

Values philox(Builder& b, Values x, Pair key) {
  const auto multiply = [&](Value a, uint64_t factor) {
    return split(b, with_constant(b, Op::Multiply, b.convert(a, ElementType::U64), factor));
  };
  const auto mix = [&](Value p, Value q, Value r) {
    return b.binary(Op::Xor, b.binary(Op::Xor, p, q), r);
  };
  for (int round = 0; round < 10; ++round) {
    const Pair first = multiply(x[0], 0xD2511F53);
    const Pair second = multiply(x[2], 0xCD9E8D57);
    x = {mix(second[1], x[1], key[0]), second[0], mix(first[1], x[3], key[1]), first[0]};
    key = {with_constant(b, Op::Add, key[0], 0x9E3779B9),
           with_constant(b, Op::Add, key[1], 0xBB67AE85)};
  }
  return x;
}

// The high half of a 128-bit counter whose low half has gone from `before` to `after`.
Value carried(Builder& b, Value high, Value before, Value after) {
  return b.binary(Op::Add, high, b.convert(b.binary(Op::Less, after, before), ElementType::U64));
}

}  // namespace

RandomBits threefry_bits(Builder& b, Value state, const Dims& dims, bool wide) {
  // Each counter gives two words. They go side by side along the first even axis, or the longest.
  const Dims full = dims.empty() ? Dims{1} : dims;
  auto halved = std::ranges::find_if(full, [](int64_t size) { return size % 2 == 0; });
  if (halved == full.end()) halved = std::ranges::max_element(full);
  const int64_t axis = halved - full.begin();
  Dims grid = full;
  if (!wide) grid[axis] = ceil_div(grid[axis], 2);

  const Pair words =
      threefry(b, split(b, counters(b, state, 1, grid)), split(b, word(b, state, 0, grid)));
  const Value bits =
      wide ? merge(b, words[0], words[1]) : interleave(b, {words[0], words[1]}, axis, full[axis]);
  const Value next = with_constant(b, Op::Add, word(b, state, 1, {1}), product(grid));
  return {
      b.concatenate({word(b, state, 0, {1}), next, b.slice_axis(state, 0, 2, state.count())}, 0),
      b.reshape(bits, dims)};
}

RandomBits philox_bits(Builder& b, Value state, const Dims& dims, bool wide) {
  const int64_t count = product(dims);
  const Dims grid = {ceil_div(count, wide ? 2 : 4)};
  // In a state of two words, the key doubles as the counter's high half.
  const int64_t high_at = state.count() == 3 ? 2 : 0;
  const Value low = counters(b, state, 1, grid);
  const Pair lows = split(b, low);
  const Pair highs =
      split(b, carried(b, word(b, state, high_at, grid), word(b, state, 1, grid), low));
  Values words =
      philox(b, {lows[0], lows[1], highs[0], highs[1]}, split(b, word(b, state, 0, grid)));
  if (wide) words = {merge(b, words[0], words[1]), merge(b, words[2], words[3])};

  const Value before = word(b, state, 1, {1});
  Values next = {word(b, state, 0, {1}), with_constant(b, Op::Add, before, grid[0])};
  if (high_at == 2) next.push_back(carried(b, word(b, state, 2, {1}), before, next[1]));
  return {b.concatenate(next, 0), b.reshape(interleave(b, words, 0, count), dims)};
}

}  // namespace nybble::reader
