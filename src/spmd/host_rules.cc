#include "spmd/host_rules.h"

#include "ir/rewrite.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Node;
using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

const ir::ShardingNoteAttrs* inspection_in(const Node& node) {
  const auto* note = node.attributes.find<ir::ShardingNoteAttrs>();
  return note != nullptr && note->role == ir::ShardingNoteAttrs::Role::Inspect ? note : nullptr;
}

Values mark_all(Builder& builder, Values values, const std::vector<ir::Sharding>& shardings,
                Role role) {
  require(values.size() == shardings.size(), "custom_partitioning gave {} shardings for {} arrays",
          shardings.size(), values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = mark_sharding(builder, values[i], {role, shardings[i]});
  }
  return values;
}

class Interview {
 public:
  Interview(Propagated& propagated, const ShardingHost* host)
      : propagated_(propagated), host_(host) {}

  ir::Region rewrite(const Scope& scope) {
    return ir::rewrite_level(*scope.graph, [&](Builder& builder, const Node& draft) {
      return visit(scope, builder, draft);
    });
  }

 private:
  std::optional<Values> visit(const Scope& scope, Builder& builder, Node draft) {
    const Node& node = *scope.graph->nodes[draft.id];
    if (const auto* note = inspection_in(node)) {
      if (host_ != nullptr && host_->knows(note->key)) {
        host_->inspect(note->key, propagated_.sharding(scope, node.operands[0]));
      }
      return Values();
    }
    if (const auto* rule = node.attributes.find<ir::HostRuleAttrs>()) {
      Shardings shardings{shardings_of(scope, node.operands), shardings_of(scope, node.results())};
      const ir::Region body = host_->partition(rule->key, shardings);
      const Values tiles = builder.add(
          {ir::Op::PerDevice, mark_all(builder, draft.operands, shardings.operands, Role::Split),
           shapes_of(body->results), ir::PerDeviceAttrs{body}});
      Values results = mark_all(builder, tiles, shardings.results, Role::Join);
      require(shapes_of(results) == node.shapes, "custom_partitioning gave other results");
      return results;
    }
    if (!scope.regions.contains(node.id)) return std::nullopt;
    if (node.op == ir::Op::PerDevice) {
      draft.attributes = ir::PerDeviceAttrs{rewrite(scope.inner(node))};
    }
    for (size_t i = 0; i < draft.regions.size(); ++i) {
      draft.regions[i] = rewrite(scope.inner(node, i));
    }
    return builder.add(std::move(draft));
  }

  std::vector<ir::Sharding> shardings_of(const Scope& scope, const Values& values) {
    std::vector<ir::Sharding> all;
    for (const Value value : values) all.push_back(propagated_.sharding(scope, value));
    return all;
  }

  Propagated& propagated_;
  const ShardingHost* host_;
};

}  // namespace

bool asks_host(const ir::Graph& graph) {
  return contains(graph, [](const Node& node) {
    const auto* call = node.attributes.find<ir::PerDeviceAttrs>();
    return inspection_in(node) != nullptr || node.attributes.find<ir::HostRuleAttrs>() != nullptr ||
           (call != nullptr && asks_host(*call->body));
  });
}

ir::Region ask_host(Propagated& propagated, const ShardingHost* host) {
  return Interview(propagated, host).rewrite(propagated.main());
}

}  // namespace nybble::spmd
