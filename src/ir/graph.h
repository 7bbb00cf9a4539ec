#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/shape.h"
#include "ir/attributes.h"
#include "ir/op.h"

namespace nybble::ir {

struct Graph;
struct Node;

// One result of a node.
struct Value {
  const Node* node = nullptr;
  int index = 0;

  const Shape& shape() const;
  const Dims& dims() const { return shape().dims; }
  ElementType type() const { return shape().type; }
  int rank() const { return shape().rank(); }
  int64_t count() const { return shape().count(); }
  Op op() const;
  // Dense within the graph, for tables of size Graph::value_count.
  int id() const;

  explicit operator bool() const { return node != nullptr; }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;
// Regions are closed: they see their parameters and nothing of the graph around them.
using Region = std::shared_ptr<const Graph>;
// Where an op came from, for messages and profiles. May be null.
using Location = std::shared_ptr<const std::string>;

struct Node {
  Op op = Op::Parameter;
  Values operands;
  std::vector<Shape> shapes;
  Attributes attributes;
  std::vector<Region> regions;
  Location location;

  // The builder sets these.
  int id = 0;  // The position in Graph::nodes.
  int first_value_id = 0;
  bool has_effects = false;  // Its own, or any in its regions.

  const Shape& shape() const { return shapes[0]; }
  OpKind kind() const { return info(op).kind; }
  Value result(int index = 0) const { return {this, index}; }
  Values results() const;
  template <class T>
  const T& attrs() const {
    return attributes.get<T>();
  }
};

// Immutable once built. Operands come before their users, and every node but a parameter feeds a
// result or an effect.
struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;
  Values parameters;
  Values results;
  int value_count = 0;
  bool has_effects = false;
};

std::vector<Shape> shapes_of(const Values& values);
int64_t total_bytes(const Values& values);
// Looks into regions too.
bool contains(const Graph& graph, FunctionRef<bool(const Node&)> matches);
bool contains(const Graph& graph, Op op);

inline const Shape& Value::shape() const { return node->shapes[index]; }
inline Op Value::op() const { return node->op; }
inline int Value::id() const { return node->first_value_id + index; }

}  // namespace nybble::ir
