#include "schedule/loop_arrays.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "kernel/code/reg_ops.h"

namespace nybble::schedule {
namespace {

using kernel::Reg;

constexpr int64_t kMaxElementsCopiedSingly = 4;

}  // namespace

Array LoopArrays::allocate(const Shape& shape) {
  const int64_t offset = scratch_bytes_;
  scratch_bytes_ += round_up(shape.bytes() + 1, 64);
  return {{scratch_ + offset}, true};
}

Reg LoopArrays::scalar(const Array& array, const Shape& shape) {
  builder_.fence();
  return addressing_.load(array.place, shape, {});
}

void LoopArrays::copy(const Array& from, Array to, const Shape& shape) {
  if (shape.count() == 1) return addressing_.store(to.place, shape.type, {}, scalar(from, shape));
  builder_.fence();
  if (!from.place.known.empty() && shape.count() <= kMaxElementsCopiedSingly) {
    // A wide load of narrow stores would wait for them to reach the cache.
    for (int64_t i = 0; i < shape.count(); ++i)
      addressing_.store(to.place, shape.type, {i}, addressing_.load(from.place, shape, {i}));
    return;
  }
  const int64_t bytes = shape.bytes();
  copies_too_much_ |= bytes > kMaxCopyBytes;
  const auto move = [&](Reg offset, int64_t lanes, int width) {
    if (lanes == 0) return;
    builder_.store({to.place.address + offset, width},
                   builder_.load(kernel::Type::I32, static_cast<int>(lanes),
                                 {from.place.address + offset, width}));
  };
  const int64_t blocks = bytes / 128;
  if (blocks > 0)
    builder_.loop(builder_.index(0), builder_.index(blocks),
                  [&](Reg block) { move(block * 128, 32, 32); });
  move(builder_.index(blocks * 128), bytes % 128 / 4, 32);
  move(builder_.index(bytes / 4 * 4), bytes % 4, 8);
}

void LoopArrays::copy_if_away(Reg address, const Array& home, const Shape& shape) {
  const bool copied_too_much = copies_too_much_;
  builder_.when(address != home.place.address, [&] { copy({{address}}, home, shape); });
  copies_too_much_ = copied_too_much;
}

Array LoopArrays::writable_copy(const Array& array, const Shape& shape) {
  const Array fresh = allocate(shape);
  copy(array, fresh, shape);
  return fresh;
}

Array LoopArrays::in_memory(const Array& array, const Shape& shape) {
  return array.place.scalar ? writable_copy(array, shape) : array;
}

Array LoopArrays::settled(const Array& array, const Shape& shape) {
  return shape.count() == 1 ? Array{{{}, scalar(array, shape)}} : array;
}

Array LoopArrays::part_of(const Array& whole, Reg address, const Shape& shape) {
  const Array part{{address}, false, true};
  return whole.never_changes || shape.count() == 1 ? settled(part, shape)
                                                   : writable_copy(part, shape);
}

Array LoopArrays::home_for(const Array& array, const Shape& shape) {
  return array.writable && array.place.address ? Array{{array.place.address}, true}
                                               : writable_copy(array, shape);
}

Arrays LoopArrays::current(Homes homes) {
  for (Array& home : homes) {
    if (home.place.scalar) home.place.scalar = builder_.get(home.place.scalar);
  }
  return homes;
}

void LoopArrays::send_home(Arrays results, const Homes& homes, const ir::Values& values) {
  for (size_t i = 0; i < homes.size(); ++i) {
    const auto occupies = [&](const Array& home) { return results[i].is_at(home); };
    if (homes[i].place.scalar) {
      builder_.set(homes[i].place.scalar, scalar(results[i], values[i].shape()));
    } else if (!occupies(homes[i]) && std::ranges::any_of(homes, occupies)) {
      results[i] = writable_copy(results[i], values[i].shape());
    }
  }
  for (size_t i = 0; i < homes.size(); ++i) {
    if (homes[i].place.address && !results[i].is_at(homes[i]))
      copy(results[i], homes[i], values[i].shape());
  }
}

}  // namespace nybble::schedule
