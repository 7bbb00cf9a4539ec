// The processes that run one program, and the layouts of arrays over them.
#pragma once

#include <map>
#include <set>

#include "ir/devices.h"
#include "spmd/processes/layout.h"
#include "spmd/propagation/split_table.h"

namespace nybble::spmd {

class Cluster {
 public:
  // The grid has one replica. Both arguments outlive this.
  Cluster(const ir::Grid& grid, SplitTable& device_splits);

  const ir::Grid& grid() const { return grid_; }
  int64_t size() const { return std::ssize(devices_); }
  int64_t own_rank() const { return own_rank_; }
  int64_t rank_of(int64_t device) const { return ranks_[device]; }
  const Dims& devices_of(int64_t rank) const { return devices_[rank]; }
  // Every process draws the same ones, for the same exchanges.
  int64_t new_channel() { return channels_++; }

  // Those between ranks. The cuts below are of this table.
  SplitTable& splits() { return splits_; }
  // What is left of cuts between devices when those of each process are put together.
  Cuts project(const Cuts& between_devices, const Dims& dims);
  Box box_of(const Dims& dims, const Cuts& cuts, int64_t rank) const;
  Place tile_of(const Dims& dims, const ir::Sharding& sharding, int64_t device) const;

  // Equal layouts have one address, which lasts as long as the cluster.
  const Layout* layout(std::vector<Place> places, int64_t terms = 1);
  const Layout* spread(const Dims& dims, const Cuts& cuts);
  const Layout* everywhere(const Dims& dims) { return spread(dims, Cuts(dims.size())); }
  const Layout* tiles(const Dims& dims, const ir::Sharding& sharding);

 private:
  SplitId project(SplitId between_devices);
  std::optional<ir::Split> group_ranks(const ir::Split& between_devices) const;

  const ir::Grid& grid_;
  SplitTable& device_splits_;
  Dims ranks_;
  std::vector<Dims> devices_;
  int64_t own_rank_ = 0;
  int64_t channels_ = 0;
  SplitTable splits_;
  std::map<SplitId, SplitId> projections_;
  std::set<Layout> layouts_;
  std::map<std::pair<Dims, Cuts>, const Layout*> spreads_;
};

}  // namespace nybble::spmd
