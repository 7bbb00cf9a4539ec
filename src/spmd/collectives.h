// StableHLO's collectives. Each is an exchange of arrays followed by ordinary ops, so they work
// for every type and every combiner, and combine in the order of the group on every device.
#pragma once

#include "ir/builder.h"
#include "ir/devices.h"

namespace nybble::spmd {

// What the numbers in a list of groups stand for, as in the specification.
enum class GroupMode { CrossReplica, CrossPartition, CrossReplicaAndPartition, FlattenedIds };

// The same groups as lists of devices. With no groups, everything is in one.
std::vector<Dims> device_groups(std::vector<Dims> groups, GroupMode mode, const ir::Grid& grid);

// An I32 scalar: this device's number, or its entry in a table with one for each device.
ir::Value device_id(ir::Builder& builder);
ir::Value device_entry(ir::Builder& builder, const Dims& table);

// Collectives within disjoint groups of devices. A device that is in none gets zeros.
class Collectives {
 public:
  using Combiner = FunctionRef<ir::Value(ir::Value, ir::Value)>;

  Collectives(ir::Builder& builder, const std::vector<Dims>& groups, const ir::Grid& grid);

  // Of the largest group.
  int64_t size() const { return size_; }
  void require_every_device() const;

  // x on each member of this device's group.
  ir::Values from_each(ir::Value x) const;

  ir::Value all_gather(ir::Value x, int64_t axis) const;
  ir::Value all_reduce(ir::Value x, Combiner combiner) const;
  ir::Value reduce_scatter(ir::Value x, int64_t axis, Combiner combiner) const;
  ir::Value all_to_all(ir::Value x, int64_t split_axis, int64_t concat_axis) const;
  // Runs of rows of x replace rows of `target` on other devices. Each vector has an equal share of
  // entries for each member: where a run starts in x, its length, and where it lands.
  ir::Value ragged_all_to_all(ir::Value x, ir::Value target, ir::Value starts, ir::Value lengths,
                              ir::Value landings) const;
  // `root` is an I32 scalar: a position in the group.
  ir::Value broadcast(ir::Value x, ir::Value root) const;
  ir::Value reduce(ir::Value x, ir::Value root, Combiner combiner) const;

 private:
  ir::Value combine(ir::Values parts, Combiner combiner) const;
  // This device's share of the axis of each member's x.
  ir::Values shares_of_each(ir::Value x, int64_t axis) const;
  ir::Values send_shares(ir::Value x, int64_t axis) const;
  ir::Value choose(ir::Value condition, ir::Value a, ir::Value b) const;
  void require_equal_groups() const;

  ir::Builder& builder_;
  int64_t size_ = 1;
  bool equal_groups_ = true;
  bool spans_processes_ = false;
  // For each device:
  std::vector<Dims> members_;
  Dims positions_;
  Dims sizes_;
};

// Each pair is a source and a target.
ir::Value collective_permute(ir::Builder& builder, ir::Value x, const std::vector<Dims>& pairs,
                             int64_t devices);
// For each device, the source that sends to it or the target that it sends to, or kNoDevice.
Dims other_ends(const std::vector<Dims>& pairs, int64_t devices, bool of_targets);

}  // namespace nybble::spmd
