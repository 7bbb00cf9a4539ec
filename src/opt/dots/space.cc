#include "opt/dots/space.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/walk.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;

bool has_negative(const Dims& strides) {
  return std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; });
}

double largest_finite(const FloatFormat& format) {
  return decode_float(largest_finite_bits(format), format);
}

bool changes_no_value(const ir::Node& convert) {
  const ir::Value source = convert.operands[0];
  return converts_exactly(source.type(), convert.shape().type) ||
         converts_exactly(narrowest_type(source), convert.shape().type);
}

}  // namespace

bool converts_exactly(ElementType from, ElementType to) {
  if (from == to) return true;
  if (to == ElementType::Bool || to == ElementType::I1 || to == ElementType::F8E8M0FNU)
    return false;
  if (from == ElementType::Bool) return true;
  const int digits = bit_width(from) - (is_signed(from) ? 1 : 0);
  if (is_integer(from) && is_integer(to)) {
    return is_signed(to) ? digits < bit_width(to) : is_unsigned(from) && digits <= bit_width(to);
  }
  if (!is_float(to) || bit_width(to) < 16) return false;
  const FloatFormat& wide = info(to).format;
  if (is_integer(from)) return digits <= wide.mantissa_bits + 1;
  if (!is_float(from)) return false;
  const FloatFormat& narrow = info(from).format;
  return narrow.mantissa_bits <= wide.mantissa_bits &&
         largest_finite(narrow) <= largest_finite(wide) &&
         narrow.bias + narrow.mantissa_bits < wide.bias + wide.mantissa_bits;
}

ElementType narrowest_type(ir::Value value) {
  while (value.op() == Op::Reshape || value.op() == Op::View ||
         (value.op() == Op::Convert &&
          converts_exactly(value.node->operands[0].type(), value.type()))) {
    value = value.node->operands[0];
  }
  return value.type();
}

Space::Space(const ir::Node& dot, ir::Value lhs, ir::Value rhs) : lhs_{lhs}, rhs_{rhs} {
  const auto& attrs = dot.attrs<ir::DotAttrs>();
  const Dims lhs_strides = row_major_strides(lhs.dims());
  const Dims rhs_strides = row_major_strides(rhs.dims());
  const auto add = [&](Role role, int64_t lhs_axis, int64_t rhs_axis) {
    axes_.push_back({role, lhs_axis >= 0 ? lhs.dims()[lhs_axis] : rhs.dims()[rhs_axis]});
    lhs_.strides.push_back(lhs_axis >= 0 ? lhs_strides[lhs_axis] : 0);
    rhs_.strides.push_back(rhs_axis >= 0 ? rhs_strides[rhs_axis] : 0);
  };
  for (size_t i = 0; i < attrs.lhs_batch.size(); ++i) {
    add(Role::Batch, attrs.lhs_batch[i], attrs.rhs_batch[i]);
  }
  for (const int64_t axis :
       other_axes(lhs.rank(), concat(attrs.lhs_batch, attrs.lhs_contracting))) {
    add(Role::Row, axis, -1);
  }
  for (const int64_t axis :
       other_axes(rhs.rank(), concat(attrs.rhs_batch, attrs.rhs_contracting))) {
    add(Role::Column, -1, axis);
  }
  for (size_t i = 0; i < attrs.lhs_contracting.size(); ++i) {
    add(Role::Depth, attrs.lhs_contracting[i], attrs.rhs_contracting[i]);
  }
  result_.strides = row_major_strides(dot.shape().dims);
  result_.strides.resize(axes_.size());
}

Dims Space::axes(std::initializer_list<Role> roles) const {
  Dims found;
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].size > 1 && std::ranges::count(roles, axes_[i].role) > 0) found.push_back(i);
  }
  return found;
}

Dims Space::result_axes() const {
  Dims found = axes({Role::Batch, Role::Row, Role::Column});
  const Dims steps = strides(result_);
  std::ranges::sort(found, [&](int64_t a, int64_t b) { return steps[a] > steps[b]; });
  return found;
}

Dims Space::sizes(const Dims& axes) const {
  Dims sizes;
  for (const int64_t number : axes) sizes.push_back(axes_[number].size);
  return sizes;
}

Dims Space::strides(const Access& access) const {
  Dims strides = access.strides;
  for (size_t i = strides.size(); i < axes_.size(); ++i) {
    strides.push_back(0);
    if (const std::optional<size_t> outer = axes_[i].split_from) {
      strides[i] = strides[*outer];
      strides[*outer] *= axes_[i].split_size;
    }
  }
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].size == 1) strides[i] = 0;
  }
  return strides;
}

bool Space::varies(const Access& access, int64_t axis) const {
  const Dims steps = strides(access);
  return steps[axis] != 0 || std::ranges::any_of(axes({Role::Index}), [&](int64_t index) {
           return steps[index] != 0 && strides(axes_[index].index)[axis] != 0;
         });
}

int64_t Space::distinct_elements(const Access& access) const {
  int64_t count = 1;
  for (const int64_t number : axes({Role::Batch, Role::Row, Role::Column, Role::Depth})) {
    if (varies(access, number)) count *= axes_[number].size;
  }
  return count;
}

void Space::split(size_t axis, int64_t inner_size) {
  axes_[axis].size /= inner_size;
  axes_.push_back({axes_[axis].role, inner_size, axis, inner_size});
}

Access Space::trace(Access access) {
  // Integers may have passed through a float on their way. The trail must not end there.
  const bool takes_floats = is_float(access.array.type());
  Access furthest = access;
  while (true) {
    const ir::Node& node = *access.array.node;
    if (takes_floats || !is_float(access.array.type())) furthest = access;
    std::optional<Access> source;
    if (node.op == Op::Reshape || (node.op == Op::Convert && changes_no_value(node))) {
      source = {node.operands[0], access.offset, access.strides};
    } else if (node.op == Op::View) {
      const auto& view = node.attrs<ir::ViewAttrs>();
      source = through_strides(access, view.strides, view.offset);
    } else if (node.op == Op::Gather) {
      source = through_gather(access);
    }
    if (!source) return furthest;
    access = *std::move(source);
  }
}

// Possible when each axis walks along one run of the view and never carries into the next.
std::optional<Access> Space::through_strides(const Access& access, const Dims& view_strides,
                                             int64_t view_offset) {
  const Walk runs = merge_axes(access.array.dims(), view_strides);
  const Dims units = row_major_strides(runs.sizes);
  Access source{access.array.node->operands[0], view_offset};
  Dims least(units.size());
  for (size_t run = 0; run < units.size(); ++run) {
    least[run] = access.offset / units[run] % runs.sizes[run];
    source.offset += least[run] * runs.strides[run];
  }
  Dims most = least;
  const auto run_of = [&](int64_t stride) {
    return std::ranges::find_if(units, [&](int64_t unit) { return unit <= std::abs(stride); }) -
           units.begin();
  };

  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    while (const int64_t stride = strides(access)[axis]) {
      const size_t run = run_of(stride);
      if (stride % units[run] != 0) return std::nullopt;
      const int64_t step = std::abs(stride / units[run]);
      if (step * (axes_[axis].size - 1) < runs.sizes[run]) break;
      const int64_t inner_size = runs.sizes[run] / step;
      if (axes_[axis].role == Role::Index || runs.sizes[run] % step != 0 ||
          axes_[axis].size % inner_size != 0) {
        return std::nullopt;
      }
      split(axis, inner_size);
    }
  }

  source.strides = strides(access);
  bool is_indexed = false;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    int64_t& stride = source.strides[axis];
    if (stride == 0) continue;
    const size_t run = run_of(stride);
    const int64_t step = stride / units[run];
    (step < 0 ? least : most)[run] += step * (axes_[axis].size - 1);
    if (least[run] < 0 || most[run] >= runs.sizes[run]) return std::nullopt;
    stride = step * runs.strides[run];
    is_indexed |= axes_[axis].role == Role::Index;
  }
  if (is_indexed && has_negative(source.strides)) return std::nullopt;
  return source;
}

std::optional<Access> Space::through_gather(const Access& access) {
  const ir::Node& node = *access.array.node;
  const auto& gather = node.attrs<ir::GatherAttrs>();
  std::vector<Access> indices;
  indices.reserve(gather.ranges.size());
  for (size_t i = 0; i < gather.ranges.size(); ++i) {
    indices.push_back(trace({node.operands[i + 1], access.offset, access.strides}));
  }
  std::optional<Access> source = through_strides(access, gather.strides, 0);
  if (!source || has_negative(source->strides)) return std::nullopt;
  for (const Access& index : indices) {
    if (!suits_batching(index, *source)) return std::nullopt;
  }
  for (size_t i = 0; i < indices.size(); ++i) {
    axes_.push_back({.role = Role::Index, .size = gather.ranges[i].limit + 1, .index = indices[i]});
    source->strides.push_back(gather.ranges[i].stride);
  }
  return source;
}

// Each value of an index makes a product of its own, which must be worth the call: the rows of an
// embedding table are better gathered first.
bool Space::suits_batching(const Access& index, const Access& window) const {
  constexpr int64_t kLeastLines = 16;
  const Dims steps = strides(index);
  const auto changes = [&](int64_t axis) { return steps[axis] != 0; };
  if (std::ranges::any_of(axes({Role::Depth, Role::Index}), changes)) return false;
  const Dims free = axes({Role::Row, Role::Column});
  int64_t lines = 1;
  for (const int64_t axis : free) {
    if (!changes(axis) && varies(window, axis)) lines *= axes_[axis].size;
  }
  return lines >= kLeastLines || std::ranges::none_of(free, changes);
}

std::optional<std::pair<Access, int64_t>> Space::uneven_groups(const Access& access,
                                                               int64_t axis) const {
  if (access.array.op() != Op::View) return std::nullopt;
  const auto& view = access.array.node->attrs<ir::ViewAttrs>();
  const Walk runs = merge_axes(access.array.dims(), view.strides);
  const Dims units = row_major_strides(runs.sizes);
  const size_t run = std::ranges::find(units, strides(access)[axis]) - units.begin();
  if (run == units.size() || runs.strides[run] != 0) return std::nullopt;
  const int64_t group = runs.sizes[run];
  Space whole_groups = *this;
  whole_groups.axes_[axis].size = round_up(axes_[axis].size, group);
  std::optional<Access> source = whole_groups.through_strides(access, view.strides, view.offset);
  const bool split_once = whole_groups.axes_.size() == axes_.size() + 1 &&
                          whole_groups.axes_.back().split_from == static_cast<size_t>(axis);
  if (!source || !split_once) return std::nullopt;
  source->strides.pop_back();
  return std::pair(*std::move(source), group);
}

std::optional<GatheredGroups> Space::gathered_groups(const Access& access) const {
  const ir::Node& node = *access.array.node;
  if (node.op != Op::Gather || node.operands.size() != 2) return std::nullopt;
  const auto& gather = node.attrs<ir::GatherAttrs>();
  Space same = *this;
  const Access indices = same.trace({node.operands[1], access.offset, access.strides});
  const std::optional<Access> numbers = same.through_strides(access, gather.strides, 0);
  if (!numbers || same.axes_.size() != axes_.size() || !axes({Role::Index}).empty())
    return std::nullopt;
  const auto changes = [&](const Access& array, const Dims& along) {
    return std::ranges::any_of(along, [&](int64_t axis) { return varies(array, axis); });
  };
  const Dims depth = axes({Role::Depth});
  const bool are_few =
      gather.ranges[0].limit < std::min<int64_t>(product(sizes(depth)) / 2, 1 << 16);
  if (!are_few || changes(*numbers, depth) || changes(indices, result_axes())) return std::nullopt;
  return GatheredGroups{*numbers, indices, gather.ranges[0]};
}

ir::Value Space::load(ir::Builder& builder, const Access& access, const Dims& order) const {
  const Dims steps = strides(access);
  const Dims dims = sizes(order);
  ir::GatherAttrs gather{pick(steps, order)};
  ir::Values operands = {access.array};
  for (const int64_t index : axes({Role::Index})) {
    if (steps[index] == 0) continue;
    gather.ranges.push_back({axes_[index].size - 1, steps[index]});
    operands.push_back(load(builder, axes_[index].index, order));
  }
  if (gather.ranges.empty()) return builder.view(access.array, dims, gather.strides, access.offset);
  operands[0] =
      builder.view(access.array, {access.array.count() - access.offset}, {1}, access.offset);
  return builder.add({Op::Gather, operands, {{access.array.type(), dims}}, std::move(gather)})[0];
}

Access Space::dense(ir::Value array, const Dims& axes) const {
  Access access{array, 0, Dims(axes_.size())};
  const Dims steps = row_major_strides(sizes(axes));
  for (size_t i = 0; i < axes.size(); ++i) access.strides[axes[i]] = steps[i];
  return access;
}

}  // namespace nybble::opt::dots
