// Follows the result of a product forwards, to find whether it is an array of scores: the arrays
// that hold a value for each score, and the reductions and products in which those end.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "opt/attention/sweep.h"

namespace nybble::opt::attention {

// Fewer scores stay in cache anyway.
constexpr int64_t kLeastScores = 1 << 16;
// A cache with fewer positions costs little more than the loops that would skip some.
constexpr int64_t kLeastCachedKeys = 320;

// The axes of one operand of a dot.
struct DotSide {
  DotSide(const ir::Node& dot, int side);
  Walk walk(const Dims& axes) const;

  ir::Value array;
  Dims batch;
  Dims summed;
  Dims free;
  Dims in_result;  // Of the free axes.
};

// An access has a stride for each axis of the space.
class ScoreFlow {
 public:
  using Access = ir::ViewAttrs;

  // `dims` are those of the dot, or finer.
  ScoreFlow(const ir::Graph& graph, const ir::Node& dot, Dims dims);

  // False if anything wants scores whole, or if they are too few.
  bool follow();
  // If not empty, an access failed for want of these dimensions.
  const Dims& finer_dims() const { return finer_dims_; }

  const ScoreSpace& space() const { return space_; }
  const std::vector<const ir::Node*>& ends() const { return ends_; }
  // Null unless the array has a value for each score.
  const Access* layout_of(ir::Value array) const;
  // Whether it is a reduction along the keys alone, or is made of such element by element.
  bool is_from_rows(ir::Value array) const { return from_rows_[array.node->id]; }
  bool rows_escape() const { return rows_escape_; }

  // The access to whatever `view` shows as an array of `dims`.
  std::optional<Access> through(const Access& access, const Dims& dims, const ir::ViewAttrs& view);
  // The access to `to`, whose axes `to_axes` go with `from_axes` of an array of `dims`.
  std::optional<Access> across(const Access& access, const Dims& dims, const Dims& from_axes,
                               ir::Value to, const Dims& to_axes);
  std::optional<Access> result_of_reduction(const ir::Node& node);
  std::optional<Input> operand_of(const ir::Node& dot, int index, const Access& access);

 private:
  bool follow_node(const ir::Node& node);
  std::optional<Access> permuted(const Access& layout, const ir::Node& view);
  bool takes_reduction(const ir::Node& node);
  bool choose_queries();

  const ir::Graph& graph_;
  const ir::Node& dot_;
  ScoreSpace space_;
  Dims finer_dims_;
  std::map<const ir::Node*, Access> layouts_;
  std::vector<const ir::Node*> ends_;
  std::vector<bool> from_rows_;  // By node.
  bool has_keys_ = false;
  bool rows_escape_ = false;
};

}  // namespace nybble::opt::attention
