#include "expand/wide_windows.h"

#include "ir/match.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;

constexpr int64_t kRun = 8;
// Storing and loading an element, as so many taps.
constexpr double kPassCost = 12;

// Along one axis, window i has the elements at first + i * stride + tap * dilation.
struct Taps {
  int64_t windows;
  int64_t stride;
  int64_t count;
  int64_t dilation;
  int64_t first = 0;
};

Value reduce_plainly(Builder& builder, Value x, Op monoid, int axis, const Taps& taps) {
  Dims dims = x.dims();
  Dims strides = row_major_strides(dims);
  const int64_t unit = strides[axis];
  dims[axis] = taps.windows;
  strides[axis] = taps.windows > 1 ? taps.stride * unit : 0;
  if (taps.count == 1) return builder.view(x, dims, strides, taps.first * unit);
  dims.push_back(taps.count);
  strides.push_back(taps.dilation * unit);
  return builder.reduce(builder.view(x, dims, strides, taps.first * unit), {x.rank()}, monoid);
}

Value reduce_in_runs(Builder& builder, Value x, Op monoid, int axis, const Taps& taps) {
  if (taps.count <= 4 * kRun) return reduce_plainly(builder, x, monoid, axis, taps);
  const int64_t starts = x.dims()[axis] - (kRun - 1) * taps.dilation;
  const Value runs = reduce_plainly(builder, x, monoid, axis, {starts, 1, kRun, taps.dilation});
  const Value most =
      reduce_in_runs(builder, runs, monoid, axis,
                     {taps.windows, taps.stride, taps.count / kRun, taps.dilation * kRun});
  const int64_t left = taps.count % kRun;
  if (left == 0) return most;
  const Taps rest{taps.windows, taps.stride, left, taps.dilation,
                  (taps.count - left) * taps.dilation};
  return builder.binary(monoid, most, reduce_plainly(builder, x, monoid, axis, rest));
}

bool gains_by_stages(const Dims& dims, std::span<const ir::Window> window) {
  double direct = 1;
  double elements = 1;
  double each = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const ir::Window& along = window[axis];
    const auto positions = static_cast<double>(along.positions(dims[axis]));
    direct *= positions * static_cast<double>(along.taps);
    elements *= static_cast<double>(along.padded_size(dims[axis]));
    int64_t taps = along.taps;
    for (; taps > 4 * kRun; taps /= kRun) each += 1.5 * kRun + 2 * kPassCost;
    if (taps > 1) each += static_cast<double>(taps) + kPassCost;
  }
  return each > 0 && direct > 0 && elements * each < direct;
}

}  // namespace

Value reduce_wide_windows(Builder& builder, Value x, Value identity, Op monoid,
                          std::span<const ir::Window> window) {
  if (x.count() == 0 || !gains_by_stages(x.dims(), window)) return {};
  const ElementType type = x.type();
  const Dims dims = x.dims();
  x = ir::pad_for_window(builder, x, identity, window);
  if (is_narrow_float(type)) x = builder.convert(x, ElementType::F32);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const ir::Window& along = window[axis];
    x = reduce_in_runs(builder, x, monoid, axis,
                       {along.positions(dims[axis]), along.stride, along.taps, along.tap_dilation});
  }
  return builder.convert(x, type);
}

}  // namespace nybble::expand
