#pragma once

#include <vector>

#include "schedule/task.h"

namespace nybble::schedule {

// A task that fusion is still forming.
struct Group {
  Task::Kind kind = Task::Fusion;
  const ir::Node* node = nullptr;
  // The distance from the end of the graph. A group reads only what deeper groups write, so two of
  // one depth can merge without making a cycle.
  int depth = 0;
  // The points of its loop nest, if it can take more outputs of that many elements; else 0.
  int64_t count = 0;
  const ir::Node* reduction = nullptr;
  int cost = 0;
  ir::Values outputs;
};

// Disjoint sets of groups. An id stays valid through merges.
class Groups {
 public:
  int add(Group group);
  int find(int id);
  Group& operator[](int id) { return groups_[find(id)]; }
  int size() const { return static_cast<int>(groups_.size()); }

  bool is_full(int id);
  // Makes one loop nest of two, unless they cannot share one.
  bool merge(int a, int b);

 private:
  std::vector<Group> groups_;
  std::vector<int> parents_;
};

}  // namespace nybble::schedule
