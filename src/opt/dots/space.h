// The loops of a dot, and where in some array each of their steps lands.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "ir/dot.h"

namespace nybble::opt::dots {

// Reads array.flat[offset + sum(coordinate[axis] * strides[axis])] at each point of a Space.
// Those of the result's layout have no array.
struct Access {
  ir::Value array;
  int64_t offset = 0;
  Dims strides;
};

enum class Role {
  Batch,
  Row,
  Column,
  Depth,
  Index,  // Not a loop: its coordinate is read from an array, and clamped.
};

struct Axis {
  Role role;
  int64_t size;
  // An axis that was split off another is the inner part of it, and had this size then.
  std::optional<size_t> split_from;
  int64_t split_size = 1;
  Access index;
};

struct GatheredGroups {
  Access numbers;  // Of the first group.
  Access indices;
  ir::IndexRange range;
};

// Starts with the dimensions of a dot, and splits them wherever a reshape above an operand does:
// a depth of 4096 in groups of 32 becomes two axes.
class Space {
 public:
  Space(const ir::Node& dot, ir::Value lhs, ir::Value rhs);

  const Access& lhs() const { return lhs_; }
  const Access& rhs() const { return rhs_; }
  const Access& result() const { return result_; }

  void order_result(const Dims& axes) { result_ = dense({}, axes); }

  const Axis& axis(int64_t number) const { return axes_[number]; }
  // Those of more than one step.
  Dims axes(std::initializer_list<Role> roles) const;
  // All but the depth and the indices, outermost first.
  Dims result_axes() const;
  Dims sizes(const Dims& axes) const;

  // For every axis, however old the access is.
  Dims strides(const Access& access) const;
  int64_t distinct_elements(const Access& access) const;
  // Whether the place depends on an axis, directly or through an index.
  bool varies(const Access& access, int64_t axis) const;

  // The same elements in the furthest array back that holds them: behind reshapes, views, dynamic
  // slices, gathers of whole matrices, and conversions that change no value. Integers stay
  // integers.
  Access trace(Access access);

  // Sees through a view that repeats each element along an axis, when the last repeat is cut short.
  // Gives an access whose stride along that axis is from group to group, and the size of a group.
  std::optional<std::pair<Access, int64_t>> uneven_groups(const Access& access, int64_t axis) const;

  // Sees through a gather that picks a group for each place of the depth.
  std::optional<GatheredGroups> gathered_groups(const Access& access) const;

  // The elements as an array with the given axes, which include all that the access varies along.
  ir::Value load(ir::Builder& builder, const Access& access, const Dims& order) const;
  // Of an array with the given axes.
  Access dense(ir::Value array, const Dims& axes) const;

 private:
  std::optional<Access> through_strides(const Access& access, const Dims& view_strides,
                                        int64_t view_offset);
  std::optional<Access> through_gather(const Access& access);
  bool suits_batching(const Access& index, const Access& window) const;
  void split(size_t axis, int64_t inner_size);

  std::vector<Axis> axes_;
  Access lhs_;
  Access rhs_;
  Access result_;
};

inline bool is_low_bit(ElementType type) {
  return type != ElementType::Bool && bit_width(type) <= 8;
}

// Whether every value of one type is also a value of the other.
bool converts_exactly(ElementType from, ElementType to);
// A type that holds every value of an array. An int4 stays one after its conversion to int32.
ElementType narrowest_type(ir::Value value);

}  // namespace nybble::opt::dots
