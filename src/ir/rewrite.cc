#include "ir/rewrite.h"

#include "ir/match.h"

namespace nybble::ir {
namespace {

Values copy_into(Builder& builder, const Graph& graph, const Values& arguments, const Rule* rule,
                 bool rewrites_regions) {
  require(arguments.size() == graph.parameters.size(), "expected {} arguments, got {}",
          graph.parameters.size(), arguments.size());
  Values mapped(graph.value_count);
  for (size_t i = 0; i < arguments.size(); ++i) mapped[graph.parameters[i].id()] = arguments[i];

  const Location outer = builder.location();
  for (const auto& node : graph.nodes) {
    if (node->op == Op::Parameter) continue;
    Node draft = *node;
    for (Value& operand : draft.operands) operand = mapped[operand.id()];
    builder.set_location(node->location ? node->location : outer);
    if (rewrites_regions) {
      for (Region& region : draft.regions) region = rewrite(*region, *rule);
    }
    std::optional<Values> results = rule != nullptr ? (*rule)(builder, draft) : std::nullopt;
    if (!results) results = builder.add(std::move(draft));
    std::ranges::copy(*results, mapped.begin() + node->first_value_id);
  }
  builder.set_location(outer);

  Values results = graph.results;
  for (Value& result : results) result = mapped[result.id()];
  return results;
}

}  // namespace

Values rewrite_into(Builder& builder, const Graph& graph, const Values& arguments, Rule rule) {
  return copy_into(builder, graph, arguments, &rule, true);
}

Region rewrite(const Graph& graph, Rule rule) {
  return make_region(shapes_of(graph.parameters), [&](Builder& builder, const Values& parameters) {
    return rewrite_into(builder, graph, parameters, rule);
  });
}

Region rewrite_level(const Graph& graph, Rule rule) {
  return make_region(shapes_of(graph.parameters), [&](Builder& builder, const Values& parameters) {
    return copy_into(builder, graph, parameters, &rule, false);
  });
}

Values Builder::inline_graph(const Graph& graph, const Values& arguments) {
  return copy_into(*this, graph, arguments, nullptr, false);
}

Values Builder::map(const Graph& function, const Values& arguments) {
  require(is_scalar_function(function), "the region is not elementwise");
  const Dims dims = arguments.empty() ? Dims() : arguments[0].dims();
  const auto widen = [&](Builder& builder, const Node& draft) -> std::optional<Values> {
    if (draft.op == Op::Constant) return Values{builder.broadcast(builder.add(draft)[0], dims)};
    Node wide = draft;
    wide.shapes[0].dims = dims;
    return builder.add(std::move(wide));
  };
  return rewrite_into(*this, function, arguments, widen);
}

}  // namespace nybble::ir
