#pragma once

#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "kernel/nest/addressing.h"
#include "kernel/nest/fusion.h"

namespace nybble::kernel {

// Emits the code for single elements (or vectors of them) of the values of a fusion, by following
// each op back to the inputs. It serves one body of a nest.
class Elements {
 public:
  Elements(Builder& builder, IndexSpace& space, int lanes,
           const std::unordered_map<int, Place>& inputs)
      : builder_(builder), space_(space), addressing_(builder, space, lanes), inputs_(inputs) {}

  Reg at(ir::Value value, const Index& index, Reg mask = {});

  // The position that a Gather reads or a Scatter writes for the element `flat` of `dims`. With
  // `valid`, that tells whether the indices are in range, instead of their being clamped.
  Index indexed(const ir::Node& node, const Index& flat, const Dims& dims, const Dims& strides,
                const std::vector<ir::IndexRange>& ranges, Reg mask, Reg* valid = nullptr);

  // In a loop of scalars, a branch that is rarely taken costs less than a clamp.
  void clamp_by_branches() { clamps_by_branches_ = true; }

  Addressing& addressing() { return addressing_; }

 private:
  struct Point {
    Index index;
    Reg mask;
    std::unordered_map<int, Reg> values;
  };

  Reg at(ir::Value value, Point& point);
  Reg compute(ir::Value value, Point& point);
  Reg moved(const ir::Node& node, const Point& point);
  Reg reduced(const ir::Node& node, const Point& point);

  Builder& builder_;
  IndexSpace& space_;
  Addressing addressing_;
  const std::unordered_map<int, Place>& inputs_;  // By value id.
  std::map<std::pair<Index, int>, Point> points_;
  bool clamps_by_branches_ = false;
};

Reg immediate(Builder& builder, ElementType type, uint64_t bits);
// To [0, limit]. A single lane becomes an I64.
Reg clamped_index(Reg index, ElementType type, int64_t limit);

// Applies a scalar function to registers.
std::vector<Reg> apply_region(Builder& builder, const ir::Graph& region,
                              std::span<const Reg> arguments);

// sum + a * b, as SumProducts defines it.
Reg add_product(Reg sum, Reg a, Reg b);
// Wraps the sum of a narrow integer type.
Reg finish_products(Reg sum, ElementType type);

}  // namespace nybble::kernel
