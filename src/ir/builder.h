#pragma once

#include <optional>
#include <unordered_set>

#include "base/function_ref.h"
#include "base/tensor.h"
#include "ir/core_attrs.h"
#include "ir/graph.h"

namespace nybble::ir {

// Builds a graph. Every node is verified as it is made, so a graph that exists is safe to run,
// and a node that equals an earlier one is not made again. Bad arguments throw InvalidArgument.
class Builder {
 public:
  // Applies to the nodes made from here on.
  void set_location(Location location) { location_ = std::move(location); }
  const Location& location() const { return location_; }

  // Any node, from its op, operands, shapes, attributes and regions.
  Values add(Node draft);
  // Drops the nodes that nothing needs. The builder is spent.
  Region finish(const Values& results);

  // Parameters may be added at any time; they keep their order.
  Value parameter(const Shape& shape);
  Value constant(const Tensor& tensor);
  Value splat(const Shape& shape, double value);
  Value splat_bits(const Shape& shape, uint64_t bits);
  Value scalar(ElementType type, double value) { return splat({type, {}}, value); }
  Value token();
  Value iota(const Shape& shape, int64_t axis);

  // For every elementwise op whose result type follows from its operands.
  Value elementwise(Op op, const Values& operands);
  Value unary(Op op, Value x) { return elementwise(op, {x}); }
  Value binary(Op op, Value a, Value b) { return elementwise(op, {a, b}); }
  Value select(Value condition, Value a, Value b) {
    return elementwise(Op::Select, {condition, a, b});
  }
  Value convert(Value x, ElementType type);
  Value bitcast(Value x, ElementType type);

  Value reshape(Value x, const Dims& dims);
  Value reinterpret(Value x, const Shape& shape);
  Value view(Value x, const Dims& dims, const Dims& strides, int64_t offset = 0);
  // Axis i of x becomes axis axes[i] of the result, and is repeated if its size is 1.
  Value broadcast(Value x, const Dims& dims, const Dims& axes = {});
  Value transpose(Value x, const Dims& permutation);
  Value slice(Value x, const Dims& start, const Dims& limit, const Dims& steps);
  Value slice_axis(Value x, int64_t axis, int64_t start, int64_t limit);
  Value reverse(Value x, const Dims& axes);
  // Negative edge amounts cut.
  Value pad(Value x, Value fill, const Dims& low, const Dims& high, const Dims& interior);
  Value concatenate(const Values& parts, int64_t axis);
  // result[..., i, ...] = x[..., positions[..., i, ...], ...], or anything if that is out of range.
  Value take_along_axis(Value x, Value positions, int64_t axis);
  // Starts are integer scalars, and are clamped.
  Value dynamic_slice(Value x, const Values& starts, const Dims& sizes);
  Value dynamic_update_slice(Value x, Value update, const Values& starts);

  Values reduce(const Values& inputs, const Values& initial, ReduceAttrs attrs, Region combiner);
  // `combiner` is Add, Multiply, Maximum, Minimum, And, Or or Xor.
  Value reduce(Value x, const Dims& axes, Op combiner);
  // a and b have the same shape, of F32, F64 or an integer type.
  Value sum_products(Value a, Value b, Dims axes);

  // The callbacks get the carried values followed by the invariant ones.
  Values while_loop(const Values& carried, const Values& invariant,
                    FunctionRef<Value(Builder&, const Values&)> condition,
                    FunctionRef<Values(Builder&, const Values&)> body);
  // Runs `body` for each I32 counter value below `count`.
  Values for_loop(int64_t count, const Values& carried, const Values& invariant,
                  FunctionRef<Values(Builder&, Value counter, const Values&)> body);

  // Copies a graph's nodes here, and returns its results.
  Values inline_graph(const Graph& graph, const Values& arguments);
  // Applies a graph for which is_scalar_function() holds to arrays of equal dimensions.
  Values map(const Graph& function, const Values& arguments);

 private:
  struct NodeHash {
    size_t operator()(const Node* node) const;
  };
  struct NodeEqual {
    bool operator()(const Node* a, const Node* b) const;
  };

  Value add_one(Op op, Values operands, Shape shape, Attributes attributes = {});
  const Node& append(Node draft);

  Graph graph_;
  Location location_;
  std::unordered_set<const Node*, NodeHash, NodeEqual> known_;
};

// Builds a region from the shapes of its parameters.
Region make_region(const std::vector<Shape>& parameters,
                   FunctionRef<Values(Builder&, const Values&)> body);
// The region (a, b) -> op(a, b) over scalars.
Region binary_region(Op op, ElementType type);

}  // namespace nybble::ir
