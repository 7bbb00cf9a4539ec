// A convolution stores its result in the order that suits it, and gives a view in the program's
// order. The ops that follow adopt that order, so the next convolution finds its input as it wants
// it, and a network in NCHW is transposed only at its ends.
#pragma once

#include <optional>
#include <unordered_set>

#include "ir/builder.h"

namespace nybble::opt {

// The axes of an array that is a view, outermost in memory first. Those of one element stay put.
Dims stored_order(ir::Value array);
// The position of each axis in an order.
Dims inverse_of(const Dims& order);

class Layouts {
 public:
  // `stored` has the axes in that order. Gives it in the program's.
  ir::Value adopt(ir::Builder& builder, ir::Value stored, const Dims& order);
  // The node, computed in the order of an operand that has been adopted, if it has one.
  std::optional<ir::Values> follow(ir::Builder& builder, const ir::Node& draft);

 private:
  bool is_adopted(ir::Value array) const;

  std::unordered_set<const ir::Node*> stored_;
};

}  // namespace nybble::opt
