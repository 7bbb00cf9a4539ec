#include "schedule/groups.h"

#include "ir/core_attrs.h"

namespace nybble::schedule {
namespace {

// LLVM's time grows faster than the size of a block beyond about this many instructions.
constexpr int kMaxCost = 1000;
// More streams than this defeat the prefetchers.
constexpr size_t kMaxOutputs = 12;

bool can_share_loops(const Group& a, const Group& b) {
  return a.reduction == nullptr || b.reduction == nullptr ||
         (a.reduction->operands[0].dims() == b.reduction->operands[0].dims() &&
          a.reduction->attributes == b.reduction->attributes);
}

}  // namespace

int Groups::add(Group group) {
  groups_.push_back(std::move(group));
  return parents_.emplace_back(size() - 1);
}

int Groups::find(int id) {
  while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
  return id;
}

bool Groups::is_full(int id) { return (*this)[id].cost >= kMaxCost; }

bool Groups::merge(int a, int b) {
  Group& into = (*this)[a];
  Group& from = (*this)[b];
  if (into.count == 0) return false;
  if (&into == &from) return true;
  if (into.count != from.count || into.depth != from.depth || !can_share_loops(into, from) ||
      into.cost + from.cost > kMaxCost || into.outputs.size() + from.outputs.size() > kMaxOutputs) {
    return false;
  }
  if (from.reduction != nullptr) into.node = into.reduction = from.reduction;
  into.cost += from.cost;
  into.outputs.insert(into.outputs.end(), from.outputs.begin(), from.outputs.end());
  parents_[find(b)] = find(a);
  return true;
}

}  // namespace nybble::schedule
