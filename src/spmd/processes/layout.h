// Which process holds which part of an array.
#pragma once

#include <compare>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace nybble::spmd {

struct Box {
  static Box whole(const Dims& dims) { return {Dims(dims.size()), dims}; }

  int64_t count() const { return product(dims); }
  int64_t end(size_t axis) const { return start[axis] + dims[axis]; }
  // Keeps one of `parts` stretches of an axis, which differ by at most an element.
  void keep_part(size_t axis, int64_t part, int64_t parts);
  auto operator<=>(const Box&) const = default;

  Dims start;
  Dims dims;
};

Box intersection(const Box& a, const Box& b);

// A program's processes are ranked in the order of their first devices.
struct Place {
  int64_t rank;
  Box box;
  int64_t term = 0;

  auto operator<=>(const Place&) const = default;
};

// The boxes of an array that is held are equal or disjoint. Those that are wanted may overlap.
struct Layout {
  std::span<const Place> places_of(int64_t rank) const;
  // Among those of its rank.
  size_t position_of(const Place& place) const;
  auto operator<=>(const Layout&) const = default;

  std::vector<Place> places;  // In order, and each once.
  int64_t terms = 1;          // The array is the reduction of so many.
};

// An array, as this process has it.
struct Holding {
  const Layout* layout = nullptr;
  ir::Values own;                       // One for each of its places.
  ElementType type = ElementType::F32;  // Terms may be of a wider one than the array.
  ir::Op reduction = ir::Op::Add;
};

}  // namespace nybble::spmd
