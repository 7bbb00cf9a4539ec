// The builder's bookkeeping, and the ops without operands.
#include "ir/builder.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/canonical.h"
#include "ir/verifier.h"

namespace nybble::ir {

size_t Builder::NodeHash::operator()(const Node* node) const {
  uint64_t hash = hash_combine(static_cast<uint64_t>(node->op), node->attributes.hash());
  for (const Value operand : node->operands) hash = hash_combine(hash, operand.id());
  for (const Shape& shape : node->shapes) {
    hash = hash_combine(hash, static_cast<uint64_t>(shape.type));
    for (const int64_t size : shape.dims) hash = hash_combine(hash, size);
  }
  return hash;
}

bool Builder::NodeEqual::operator()(const Node* a, const Node* b) const {
  const auto ids = [](const Values& x, const Values& y) {
    return std::ranges::equal(x, y, {}, &Value::id, &Value::id);
  };
  const auto same_regions = [&](const Node& x, const Node& y, const auto& recurse) -> bool {
    return std::ranges::equal(x.regions, y.regions, [&](const Region& p, const Region& q) {
      return p == q || (ids(p->results, q->results) && ids(p->parameters, q->parameters) &&
                        std::ranges::equal(p->nodes, q->nodes, [&](const auto& m, const auto& n) {
                          return recurse(*m, *n, recurse);
                        }));
    });
  };
  const auto same = [&](const Node& x, const Node& y, const auto& recurse) -> bool {
    return x.op == y.op && ids(x.operands, y.operands) && x.shapes == y.shapes &&
           x.attributes == y.attributes && same_regions(x, y, recurse);
  };
  return same(*a, *b, same);
}

const Node& Builder::append(Node draft) {
  draft.id = static_cast<int>(graph_.nodes.size());
  draft.first_value_id = graph_.value_count;
  if (!draft.location) draft.location = location_;
  graph_.value_count += static_cast<int>(draft.shapes.size());
  return *graph_.nodes.emplace_back(std::make_unique<Node>(std::move(draft)));
}

Values Builder::add(Node draft) {
  for (const Value operand : draft.operands) {
    if (!operand || operand.node->id >= graph_.nodes.size() ||
        graph_.nodes[operand.node->id].get() != operand.node) {
      internal_error("{} has an operand from another graph", info(draft.op).name);
    }
  }
  verify(draft);
  draft.has_effects =
      draft.attributes.has_effects() || std::ranges::any_of(draft.regions, &Graph::has_effects);
  if (std::optional<Values> simpler = canonicalize(*this, draft)) return *std::move(simpler);
  if (draft.has_effects) return append(std::move(draft)).results();
  if (const auto known = known_.find(&draft); known != known_.end()) return (*known)->results();
  const Node& node = append(std::move(draft));
  known_.insert(&node);
  return node.results();
}

Value Builder::add_one(Op op, Values operands, Shape shape, Attributes attributes) {
  Node draft{op, std::move(operands), {}, std::move(attributes)};
  draft.shapes.push_back(std::move(shape));
  return add(std::move(draft))[0];
}

Region Builder::finish(const Values& results) {
  known_.clear();
  std::vector<bool> live(graph_.nodes.size());
  for (const Value result : results) live[result.node->id] = true;
  for (size_t i = live.size(); i-- > 0;) {
    const Node& node = *graph_.nodes[i];
    if (node.op == Op::Parameter || node.has_effects) live[i] = true;
    if (!live[i]) continue;
    for (const Value operand : node.operands) live[operand.node->id] = true;
  }
  std::erase_if(graph_.nodes, [&](const auto& node) { return !live[node->id]; });

  int id = 0;
  graph_.value_count = 0;
  for (const auto& node : graph_.nodes) {
    node->id = id++;
    node->first_value_id = graph_.value_count;
    graph_.value_count += static_cast<int>(node->shapes.size());
    graph_.has_effects |= node->has_effects;
  }
  graph_.results = results;
  return std::make_shared<const Graph>(std::move(graph_));
}

Value Builder::parameter(const Shape& shape) {
  validate(shape);
  return graph_.parameters.emplace_back(append({Op::Parameter, {}, {shape}}).result());
}

Value Builder::constant(const Tensor& tensor) {
  validate(tensor.shape);
  return add_one(Op::Constant, {}, tensor.shape, ConstantAttrs{tensor});
}

Value Builder::splat(const Shape& shape, double value) {
  return splat_bits(shape, encode_number(value, real_type(shape.type)));
}

Value Builder::splat_bits(const Shape& shape, uint64_t bits) {
  validate(shape);
  if (shape.count() == 0) return constant(Tensor::zeros(shape));
  const Tensor element = Tensor::zeros({shape.type, {}});
  element.set_bits(0, bits);
  return broadcast(constant(element), shape.dims);
}

Value Builder::token() { return splat_bits({ElementType::Token, {0}}, 0); }

Value Builder::iota(const Shape& shape, int64_t axis) {
  validate(shape);
  validate_axes({&axis, 1}, shape.rank(), "iota");
  const int64_t size = shape.dims[axis];
  const ElementType counter = size <= INT32_MAX ? ElementType::I32 : ElementType::I64;
  return broadcast(convert(add_one(Op::Iota, {}, {counter, {size}}), shape.type), shape.dims,
                   {axis});
}

Region make_region(const std::vector<Shape>& parameters,
                   FunctionRef<Values(Builder&, const Values&)> body) {
  Builder builder;
  Values arguments;
  arguments.reserve(parameters.size());
  for (const Shape& shape : parameters) arguments.push_back(builder.parameter(shape));
  return builder.finish(body(builder, arguments));
}

}  // namespace nybble::ir
