#include "opt/sums/split_reductions.h"

#include <algorithm>
#include <tuple>

#include "base/arithmetic.h"
#include "ir/match.h"
#include "ir/rewrite.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// A few microseconds of work.
constexpr int64_t kPieceElements = 8192;
// As many streams as the prefetchers follow.
constexpr int64_t kPieceRows = 16;
// Such an input may never be stored, and then its partial sums are what takes memory.
constexpr int64_t kVastCount = 1 << 25;
constexpr int64_t kEnoughRowsForThreads = 16;
constexpr int64_t kLongestUnsplitSum = 1 << 16;

// The input with neighbouring axes of one kind merged, and the first reduced one.
struct Cut {
  Dims dims;
  Dims axes;
  int64_t length = 0;  // Of a piece, along axes[0]. It may be 1, if more axes are reduced.
};

// An even cut keeps the producer fused into one kernel, and round lengths leave no partial vectors.
// One that straddles the rows of the input would have that kernel divide to find each element.
int64_t piece_length(const Dims& input_dims, int64_t extent, int64_t row, int64_t wanted) {
  Dims units;  // Of the axes that were merged.
  for (const int64_t stride : row_major_strides(input_dims)) {
    if (stride > row && stride < extent * row) units.push_back(stride / row);
  }
  const auto worth = [&](int64_t length) {
    const auto fits = [&](int64_t unit) { return length % unit == 0 || unit % length == 0; };
    const bool is_even = extent % length == 0;
    return std::tuple(std::ranges::all_of(units, fits), is_even, is_even ? length & -length : 0);
  };
  int64_t best = wanted;
  for (int64_t length = ceil_div(wanted, 2); length <= 2 * wanted; ++length) {
    if ((extent % length == 0 || (!units.empty() && length % units.back() == 0)) &&
        worth(length) > worth(best))
      best = length;
  }
  return best;
}

std::optional<Cut> choose_cut(const Node& node) {
  if (node.op != Op::Reduce && node.op != Op::SumProducts) return std::nullopt;
  const auto& attrs = node.attrs<ir::ReduceAttrs>();
  const Value input = node.operands[0];
  if (attrs.ordered || input.count() < 4 * kPieceElements || attrs.axes.empty() ||
      (node.op == Op::Reduce && node.shapes.size() == 1 && !ir::monoid_of(*node.regions[0]))) {
    return std::nullopt;
  }
  Cut cut;
  bool last_is_reduced = false;
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (input.dims()[axis] == 1) continue;
    const bool is_reduced = std::ranges::binary_search(attrs.axes, axis);
    if (cut.dims.empty() || is_reduced != last_is_reduced) {
      if (is_reduced) cut.axes.push_back(static_cast<int64_t>(cut.dims.size()));
      cut.dims.push_back(1);
    }
    cut.dims.back() *= input.dims()[axis];
    last_is_reduced = is_reduced;
  }
  if (cut.axes.empty()) return std::nullopt;

  const int64_t extent = cut.dims[cut.axes[0]];
  const int64_t row = row_major_strides(cut.dims)[cut.axes[0]];
  const int64_t results = node.shape().count();
  const bool is_long = input.count() / results > kLongestUnsplitSum;
  const bool has_rows =
      (last_is_reduced ? results : input.count() / extent / row) >= kEnoughRowsForThreads;
  const bool stays_in_cache = last_is_reduced || extent * row <= 4 * kPieceElements;
  if (has_rows && stays_in_cache && !is_long) return std::nullopt;
  const int64_t rows = input.count() < kVastCount ? kPieceRows : 2 * kPieceRows;
  const int64_t wanted = std::max(ceil_div(kPieceElements, row), last_is_reduced ? 1 : rows);
  if (extent < 4 * wanted) {
    // The rest of each sum may still be long, as in the statistics of a few large images.
    cut.length = 1;
    const bool rest_is_long = input.count() / results / extent >= kPieceElements;
    return rest_is_long && !has_rows ? std::optional(cut) : std::nullopt;
  }
  cut.length = piece_length(input.dims(), extent, row, wanted);
  return cut;
}

class Splitter {
 public:
  Splitter(Builder& builder, const Node& node) : builder_(builder), node_(node) {}

  Values split(const Cut& cut) const {
    const int64_t axis = cut.axes[0];
    const int64_t extent = cut.dims[axis];
    const int64_t even = extent / cut.length * cut.length;
    Values partials = reduce_pieces(cut, 0, even, cut.length);
    if (even < extent) {
      const Values rest = reduce_pieces(cut, even, extent, extent - even);
      for (size_t i = 0; i < rest.size(); ++i)
        partials[i] = builder_.concatenate({partials[i], rest[i]}, axis);
    }
    Values results = node_.op == Op::SumProducts
                         ? Values{builder_.reduce(partials[0], {axis}, Op::Add)}
                         : builder_.reduce(partials, initial_values(), {{axis}}, node_.regions[0]);
    results = split_further(results);
    for (Value& result : results) result = builder_.reshape(result, node_.shape().dims);
    return results;
  }

 private:
  Values initial_values() const {
    return {node_.operands.begin() + node_.shapes.size(), node_.operands.end()};
  }

  Values reduce_pieces(const Cut& cut, int64_t begin, int64_t end, int64_t length) const {
    const int64_t axis = cut.axes[0];
    Dims dims = cut.dims;
    dims[axis] = length;
    dims.insert(dims.begin() + axis, (end - begin) / length);
    Dims axes = cut.axes;
    for (int64_t& reduced : axes) ++reduced;
    Values inputs(node_.operands.begin(),
                  node_.operands.begin() + (node_.op == Op::SumProducts ? 2 : node_.shapes.size()));
    for (Value& input : inputs) {
      input = builder_.reshape(
          builder_.slice_axis(builder_.reshape(input, cut.dims), axis, begin, end), dims);
    }
    if (node_.op == Op::SumProducts)
      return split_further({builder_.sum_products(inputs[0], inputs[1], axes)});
    Values initial = initial_values();
    if (const std::optional<Op> monoid = ir::monoid_of(*node_.regions[0])) {
      initial[0] =
          builder_.splat_bits(initial[0].shape(), ir::identity_bits(*monoid, initial[0].type()));
    }
    return split_further(builder_.reduce(inputs, initial, {axes}, node_.regions[0]));
  }

  Values split_further(const Values& results) const {
    const std::optional<Cut> cut = choose_cut(*results[0].node);
    return cut ? Splitter(builder_, *results[0].node).split(*cut) : results;
  }

  Builder& builder_;
  const Node& node_;
};

}  // namespace

ir::Region split_reductions(const ir::Region& graph, const Settings& /*settings*/) {
  if (!ir::contains(*graph, [](const Node& node) { return choose_cut(node).has_value(); }))
    return graph;
  return ir::rewrite(*graph, [](Builder& builder, const Node& draft) -> std::optional<Values> {
    const std::optional<Cut> cut = choose_cut(draft);
    if (!cut) return std::nullopt;
    return Splitter(builder, draft).split(*cut);
  });
}

}  // namespace nybble::opt
