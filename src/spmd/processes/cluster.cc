#include "spmd/processes/cluster.h"

#include <algorithm>

namespace nybble::spmd {

Cluster::Cluster(const ir::Grid& grid, SplitTable& device_splits)
    : grid_(grid), device_splits_(device_splits) {
  std::map<int64_t, int64_t> rank_of_process;
  for (int64_t device = 0; device < grid.size(); ++device) {
    const auto [entry, is_new] = rank_of_process.emplace(grid.processes[device], size());
    if (is_new) devices_.emplace_back();
    devices_[entry->second].push_back(device);
    ranks_.push_back(entry->second);
  }
  own_rank_ = rank_of_process.at(grid.own_process);
}

// Ranks that hold the same parts get one part. Nothing if two have only some in common.
std::optional<ir::Split> Cluster::group_ranks(const ir::Split& between_devices) const {
  std::vector<std::set<int64_t>> held(size());
  for (size_t device = 0; device < ranks_.size(); ++device) {
    held[ranks_[device]].insert(between_devices.parts[device]);
  }
  const std::set<std::set<int64_t>> groups(held.begin(), held.end());
  int64_t parts = 0;
  for (const std::set<int64_t>& group : groups) parts += std::ssize(group);
  ir::Split split{std::ssize(groups)};
  for (const std::set<int64_t>& group : held) {
    split.parts.push_back(std::distance(groups.begin(), groups.find(group)));
  }
  if (parts != between_devices.count || !ir::Sharding{{split}}.is_balanced()) return std::nullopt;
  return split;
}

SplitId Cluster::project(SplitId between_devices) {
  const auto [entry, is_new] = projections_.emplace(between_devices, kUncut);
  if (!is_new) return entry->second;
  for (const int64_t count : divisors(device_splits_.count(between_devices))) {
    const auto split = group_ranks(device_splits_[device_splits_.first(between_devices, count)]);
    if (split) return entry->second = splits_.intern(*split);
  }
  return kUncut;
}

Cuts Cluster::project(const Cuts& between_devices, const Dims& dims) {
  Cuts cuts(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    cuts[axis] = project(between_devices[axis]);
    if (splits_.count(cuts[axis]) > dims[axis] || !splits_.are_independent(cuts)) {
      cuts[axis] = kUncut;
    }
  }
  return cuts;
}

Box Cluster::box_of(const Dims& dims, const Cuts& cuts, int64_t rank) const {
  Box box = Box::whole(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const ir::Split& split = splits_[cuts[axis]];
    box.keep_part(axis, split.part_of(rank), split.count);
  }
  return box;
}

Place Cluster::tile_of(const Dims& dims, const ir::Sharding& sharding, int64_t device) const {
  Box box = Box::whole(sharding.tile_dims(dims));
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    box.start[axis] = box.dims[axis] * sharding.dims[axis].part_of(device);
  }
  return {ranks_[device], std::move(box), sharding.unreduced.part_of(device)};
}

const Layout* Cluster::layout(std::vector<Place> places, int64_t terms) {
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  return &*layouts_.insert({std::move(places), terms}).first;
}

const Layout* Cluster::spread(const Dims& dims, const Cuts& cuts) {
  const Layout*& known = spreads_[{dims, cuts}];
  if (known != nullptr) return known;
  std::vector<Place> places(size());
  for (int64_t rank = 0; rank < size(); ++rank) places[rank] = {rank, box_of(dims, cuts, rank)};
  return known = layout(std::move(places));
}

const Layout* Cluster::tiles(const Dims& dims, const ir::Sharding& sharding) {
  std::vector<Place> places(grid_.size());
  for (int64_t device = 0; device < grid_.size(); ++device) {
    places[device] = tile_of(dims, sharding, device);
  }
  return layout(std::move(places), sharding.unreduced.count);
}

}  // namespace nybble::spmd
