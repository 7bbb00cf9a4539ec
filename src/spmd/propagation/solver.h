// Spreads cuts between arrays that share factors, until nothing changes. An axis only ever gets
// cut further, so the first cut that reaches it wins.
#pragma once

#include "spmd/propagation/factors.h"
#include "spmd/propagation/split_table.h"

namespace nybble::spmd {

class Solver {
 public:
  // Relations of one stage act before any of the next. They then go on acting.
  enum Stage : uint8_t {
    PassesThrough,
    Computes,
    // A broadcast bias must not decide how the activations are cut. It follows them from the stage
    // before.
    Broadcasts,
  };

  explicit Solver(SplitTable& splits) : splits_(splits) {}

  // Arrays are numbered in the order in which they are added. The dimensions outlive the solver.
  int add_array(const Dims& dims);
  int array_count() const { return static_cast<int>(arrays_.size()); }
  // The axes that are not open stay so.
  void fix(int array, Cuts cuts, const Dims& open_axes = {});
  // One array for each of the rule's. kNoArray takes no part.
  void relate(std::vector<int> arrays, Factors rule, Stage stage);
  // Arrays of one rank.
  void relate_alike(std::vector<int> arrays);

  // The cuts of each array.
  std::vector<Cuts> solve() &&;

  static constexpr int kNoArray = -1;

 private:
  struct Array {
    const Dims* dims;
    Cuts cuts;
    uint64_t closed_axes = 0;
    std::vector<int> relations;
  };
  struct Relation {
    std::vector<int> arrays;
    Factors rule;
    Stage stage;
    bool is_due = false;
  };
  // How one array cuts a factor. Larger arrays have their way first.
  struct Offer {
    int64_t factor;
    SplitId cut;
    int64_t weight;
    size_t order;
  };

  Cuts cuts_of_factors(const Factors& rule, const Dims& factors, SplitId cut);
  std::vector<Offer> offers_of(const Relation& relation);
  bool accept(Array& array, const Factors& rule, const ir::AxisFactors& axes, const Offer& offer);
  bool apply(Relation& relation, Stage stage);
  void wake_relations_of(const Array& array);

  SplitTable& splits_;
  std::vector<Array> arrays_;
  std::vector<Relation> relations_;
};

}  // namespace nybble::spmd
