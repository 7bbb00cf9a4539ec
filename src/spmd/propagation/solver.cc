#include "spmd/propagation/solver.h"

#include <algorithm>
#include <numeric>

namespace nybble::spmd {

int Solver::add_array(const Dims& dims) {
  arrays_.push_back({&dims, Cuts(dims.size())});
  return array_count() - 1;
}

void Solver::fix(int array, Cuts cuts, const Dims& open_axes) {
  arrays_[array].cuts = std::move(cuts);
  arrays_[array].closed_axes = ~uint64_t{0};
  for (const int64_t axis : open_axes) arrays_[array].closed_axes &= ~(uint64_t{1} << axis);
}

void Solver::relate(std::vector<int> arrays, Factors rule, Stage stage) {
  if (rule.factors.empty()) return;
  for (const int array : arrays) {
    if (array != kNoArray) arrays_[array].relations.push_back(static_cast<int>(relations_.size()));
  }
  relations_.push_back({std::move(arrays), std::move(rule), stage});
}

void Solver::relate_alike(std::vector<int> arrays) {
  std::erase(arrays, kNoArray);
  if (arrays.size() < 2) return;
  Factors rule = alike_factors(*arrays_[arrays[0]].dims, arrays.size());
  relate(std::move(arrays), std::move(rule), PassesThrough);
}

// A cut passes on to a minor factor only where it leaves single elements of the major one.
Cuts Solver::cuts_of_factors(const Factors& rule, const Dims& factors, SplitId cut) {
  if (factors.size() == 1) return {cut};
  Cuts cuts(factors.size());
  for (size_t i = 0; i < factors.size(); ++i) {
    const int64_t size = rule.factors[factors[i]].size;
    const int64_t count = std::gcd(splits_.count(cut), size);
    cuts[i] = splits_.first(cut, count);
    if (count != size) break;
    cut = splits_.rest(cut, count);
  }
  return cuts;
}

std::vector<Solver::Offer> Solver::offers_of(const Relation& relation) {
  std::vector<Offer> offers;
  for (size_t i = 0; i < relation.arrays.size(); ++i) {
    if (relation.arrays[i] == kNoArray) continue;
    const Array& array = arrays_[relation.arrays[i]];
    for (size_t axis = 0; axis < array.cuts.size(); ++axis) {
      if (array.cuts[axis] == kUncut) continue;
      const Dims& factors = relation.rule.arrays[i][axis];
      const Cuts cuts = cuts_of_factors(relation.rule, factors, array.cuts[axis]);
      for (size_t k = 0; k < cuts.size(); ++k) {
        if (cuts[k] != kUncut)
          offers.push_back({factors[k], cuts[k], product(*array.dims), offers.size()});
      }
    }
  }
  std::ranges::sort(offers, {}, [](const Offer& x) { return std::pair(-x.weight, x.order); });
  return offers;
}

// Takes as much of the cut as suits the array.
bool Solver::accept(Array& array, const Factors& rule, const ir::AxisFactors& axes,
                    const Offer& offer) {
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const Dims& factors = axes[axis];
    const size_t place = std::ranges::find(factors, offer.factor) - factors.begin();
    if (place == factors.size() || (array.closed_axes >> axis & 1) != 0) continue;
    const SplitId present = array.cuts[axis];
    if (factors.size() == 1 && present == offer.cut) continue;
    int64_t before = 1;
    for (size_t i = 0; i < place; ++i) before *= rule.factors[factors[i]].size;
    if (before == 0 || splits_.count(present) % before != 0) continue;

    for (const int64_t count : divisors(splits_.count(offer.cut))) {
      const bool fits = factors.size() == 1 ? count <= (*array.dims)[axis]
                                            : rule.factors[offer.factor].size % count == 0;
      const std::optional<SplitId> finer =
          splits_.then(splits_.first(present, before), splits_.first(offer.cut, count));
      if (!fits || !finer || *finer == present || !splits_.starts_with(*finer, present)) continue;
      array.cuts[axis] = *finer;
      if (splits_.are_independent(array.cuts)) return true;
      array.cuts[axis] = present;
    }
  }
  return false;
}

void Solver::wake_relations_of(const Array& array) {
  for (const int relation : array.relations) relations_[relation].is_due = true;
}

bool Solver::apply(Relation& relation, Stage stage) {
  const bool only_backwards = relation.stage == Broadcasts && stage == Computes;
  if (!relation.is_due || (relation.stage > stage && !only_backwards)) return false;
  relation.is_due = false;
  bool changed = false;
  const size_t takers = only_backwards ? 1 : relation.arrays.size();
  for (const Offer& offer : offers_of(relation)) {
    for (size_t i = 0; i < takers; ++i) {
      if (relation.arrays[i] == kNoArray) continue;
      Array& array = arrays_[relation.arrays[i]];
      if (!accept(array, relation.rule, relation.rule.arrays[i], offer)) continue;
      wake_relations_of(array);
      changed = true;
    }
  }
  return changed;
}

std::vector<Cuts> Solver::solve() && {
  for (const Stage stage : {PassesThrough, Computes, Broadcasts}) {
    for (Relation& relation : relations_) relation.is_due |= relation.stage == stage;
    for (bool changed = true; changed;) {
      changed = false;
      for (Relation& relation : relations_) changed |= apply(relation, stage);
      for (size_t i = relations_.size(); i-- > 0;) changed |= apply(relations_[i], stage);
    }
  }
  std::vector<Cuts> all;
  all.reserve(arrays_.size());
  for (Array& array : arrays_) all.push_back(std::move(array.cuts));
  return all;
}

}  // namespace nybble::spmd
