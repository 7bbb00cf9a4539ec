#include "spmd/propagation/split_table.h"

namespace nybble::spmd {

SplitId SplitTable::intern(const ir::Split& split) {
  const auto [entry, is_new] = ids_.emplace(split.count == 1 ? ir::Split() : split, size());
  if (is_new) splits_.push_back(&entry->first);
  return entry->second;
}

Cuts SplitTable::intern(const ir::Sharding& sharding) {
  Cuts cuts;
  for (const ir::Split& split : sharding.dims) cuts.push_back(intern(split));
  return cuts;
}

ir::Sharding SplitTable::sharding(const Cuts& cuts) const {
  ir::Sharding result;
  for (const SplitId id : cuts) result.dims.push_back(*splits_[id]);
  return result;
}

std::optional<SplitId> SplitTable::then(SplitId major, SplitId minor) {
  if (major == kUncut || minor == kUncut) return major == kUncut ? minor : major;
  const auto [entry, is_new] = joined_.try_emplace({major, minor});
  if (is_new) {
    const ir::Split both = splits_[major]->then(*splits_[minor]);
    if (ir::Sharding{{both}}.is_balanced()) entry->second = intern(both);
  }
  return entry->second;
}

bool SplitTable::are_independent(std::span<const SplitId> splits) {
  std::optional<SplitId> all = kUncut;
  for (const SplitId id : splits) {
    all = then(*all, id);
    if (!all) return false;
  }
  return true;
}

std::pair<SplitId, SplitId> SplitTable::divide(SplitId id, int64_t count) {
  const int64_t each = this->count(id) / count;
  if (count == 1) return {kUncut, id};
  if (each == 1) return {id, kUncut};
  const auto [entry, is_new] = divided_.try_emplace({id, count});
  if (is_new) {
    ir::Split major{count};
    ir::Split minor{each};
    for (const int64_t part : splits_[id]->parts) {
      major.parts.push_back(part / each);
      minor.parts.push_back(part % each);
    }
    entry->second = {intern(major), intern(minor)};
  }
  return entry->second;
}

SplitId SplitTable::first(SplitId id, int64_t count) { return divide(id, count).first; }
SplitId SplitTable::rest(SplitId id, int64_t count) { return divide(id, count).second; }

bool SplitTable::starts_with(SplitId id, SplitId prefix) {
  return count(id) % count(prefix) == 0 && first(id, count(prefix)) == prefix;
}

Dims divisors(int64_t count) {
  Dims all;
  for (int64_t each = 1; each < count; ++each) {
    if (count % each == 0) all.push_back(count / each);
  }
  return all;
}

}  // namespace nybble::spmd
