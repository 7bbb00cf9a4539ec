// What becomes of an array of scores, as a description of one tile.
#pragma once

#include <algorithm>
#include <vector>

#include "base/walk.h"
#include "ir/core_attrs.h"

namespace nybble::opt::attention {

constexpr size_t kMostAxes = 16;

// The axes of the scores. All but two, such as the batch and the heads, are outer axes.
struct ScoreSpace {
  Dims dims;
  int64_t queries = 0;
  int64_t keys = 0;
  // Whether it has a few queries for a long cache of keys. It is then tiled only so that a mask can
  // remove tiles. A lone query has no axis until the sweep is complete.
  bool is_step = false;

  bool has_keys(const ir::ViewAttrs& access) const { return access.strides[keys] != 0; }
  bool has_queries(const ir::ViewAttrs& access) const {
    return queries < std::ssize(dims) && access.strides[queries] != 0;
  }
  Dims outer_axes() const { return other_axes(static_cast<int>(dims.size()), Dims{queries, keys}); }
};

// An array from outside the loops. An operand of a product has inner axes too: its features.
struct Input {
  ir::Value array;
  ir::ViewAttrs access;
  Walk inner;

  struct Shift {
    int index;  // An input.
    ir::IndexRange range;
  };
  std::vector<Shift> shifts;  // They move the access, as those of a gather do.
  // If not null, each tile applies this elementwise op to other inputs, and `array` is not read.
  const ir::Node* step = nullptr;
  std::vector<int> operands;
};

// A value for each score of a tile, or for each of its queries.
struct Term {
  enum Kind : uint8_t { Read, Elementwise, Product, Reduction };

  Kind kind;
  ir::Value value;            // In the program.
  std::vector<int> operands;  // Terms, which come earlier.
  std::vector<int> inputs;    // One to read, or a product's: of the queries, and of the keys.
  bool has_keys = false;      // Whether it varies along them.
  bool is_score = false;      // Whether a product or a reduction leads to it.
  int pass = 0;               // The sweep over the keys from which it is known.
  bool is_weight = false;     // The exponential of a score less the greatest of its query.

  const ir::Node& node() const { return *value.node; }
};

// A node of the program whose result the loops give.
struct Outlet {
  enum Kind : uint8_t { Reduction, OverKeys, OverQueries };  // The last two are sums.

  Kind kind;
  const ir::Node* node;
  int term;
  int input = -1;    // The other operand, if it is a product.
  int divisor = -1;  // A term for each query, by which the product is still to be divided.
  Dims strides;      // Of the result, along the axes of the space and then its features.
  Dims features;
};

// One nest of loops. The gradient usually has its own, which computes the scores again.
struct Sweep {
  ScoreSpace space;
  std::vector<Input> inputs;
  std::vector<Term> terms;
  std::vector<Outlet> outlets;
  // If not, only the loops themselves want the reductions.
  bool gives_reductions = false;

  // Gives its index, or that of an equal one.
  int add_input(Input input) {
    const auto same = std::ranges::find_if(inputs, [&](const Input& other) {
      return other.array == input.array && other.access.offset == input.access.offset &&
             other.access.strides == input.access.strides &&
             other.inner.sizes == input.inner.sizes && other.inner.strides == input.inner.strides &&
             other.step == input.step && other.shifts.empty() && input.shifts.empty();
    });
    const auto index = static_cast<int>(same - inputs.begin());
    if (same == inputs.end()) inputs.push_back(std::move(input));
    return index;
  }

  bool gives(const Outlet& outlet) const {
    return outlet.kind != Outlet::Reduction || gives_reductions;
  }
};

}  // namespace nybble::opt::attention
