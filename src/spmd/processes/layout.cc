#include "spmd/processes/layout.h"

#include <algorithm>

namespace nybble::spmd {

void Box::keep_part(size_t axis, int64_t part, int64_t parts) {
  const int64_t size = dims[axis];
  const auto edge = [&](int64_t i) { return size / parts * i + size % parts * i / parts; };
  start[axis] += edge(part);
  dims[axis] = edge(part + 1) - edge(part);
}

Box intersection(const Box& a, const Box& b) {
  Box both = a;
  for (size_t axis = 0; axis < a.dims.size(); ++axis) {
    both.start[axis] = std::max(a.start[axis], b.start[axis]);
    both.dims[axis] = std::max<int64_t>(std::min(a.end(axis), b.end(axis)) - both.start[axis], 0);
  }
  return both;
}

std::span<const Place> Layout::places_of(int64_t rank) const {
  return std::ranges::equal_range(places, rank, {}, &Place::rank);
}

size_t Layout::position_of(const Place& place) const {
  const std::span<const Place> all = places_of(place.rank);
  return std::ranges::lower_bound(all, place) - all.begin();
}

}  // namespace nybble::spmd
