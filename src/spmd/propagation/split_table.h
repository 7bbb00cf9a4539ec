// Splits by number, so that comparing and combining them does not take a step for each device.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "ir/sharding.h"

namespace nybble::spmd {

using SplitId = int;
constexpr SplitId kUncut = 0;

// The cut of each axis of an array.
using Cuts = std::vector<SplitId>;

class SplitTable {
 public:
  SplitTable() { intern(ir::Split()); }

  SplitId intern(const ir::Split& split);
  Cuts intern(const ir::Sharding& sharding);
  const ir::Split& operator[](SplitId id) const { return *splits_[id]; }
  ir::Sharding sharding(const Cuts& cuts) const;
  int size() const { return static_cast<int>(splits_.size()); }
  int64_t count(SplitId id) const { return splits_[id]->count; }

  // Each part cut again. Nothing if the two share a mesh axis.
  std::optional<SplitId> then(SplitId major, SplitId minor);
  bool are_independent(std::span<const SplitId> splits);
  // A split is its first `count` parts, then the rest. `count` divides its own.
  SplitId first(SplitId id, int64_t count);
  SplitId rest(SplitId id, int64_t count);
  bool starts_with(SplitId id, SplitId prefix);

 private:
  std::pair<SplitId, SplitId> divide(SplitId id, int64_t count);

  std::map<ir::Split, SplitId> ids_;
  std::vector<const ir::Split*> splits_;
  std::map<std::pair<SplitId, SplitId>, std::optional<SplitId>> joined_;
  std::map<std::pair<SplitId, int64_t>, std::pair<SplitId, SplitId>> divided_;
};

// From the largest down, without 1.
Dims divisors(int64_t count);

}  // namespace nybble::spmd
