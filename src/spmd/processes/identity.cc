#include "spmd/processes/identity.h"

#include "base/arithmetic.h"
#include "ir/custom_call.h"

namespace nybble::spmd {
namespace {

using ir::Node;
using ir::Op;

// Operands count by their own hashes, not their positions: equal constants share a node.
class Hasher {
 public:
  Hasher(const ir::Graph& graph, bool is_for_each_device)
      : graph_(graph), is_for_each_device_(is_for_each_device), hashes_(graph.nodes.size()) {}

  uint64_t run() {
    uint64_t total = 0;
    for (size_t i = 0; i < graph_.parameters.size(); ++i)
      hashes_[graph_.parameters[i].node->id] = i;
    for (const auto& node : graph_.nodes) {
      hashes_[node->id] = hash_combine(hashes_[node->id], hash_of(*node));
      if (node->has_effects) total = hash_combine(total, hashes_[node->id]);
    }
    for (const ir::Value result : graph_.results)
      total = add_use(total, result, !is_for_each_device_);
    return total;
  }

 private:
  uint64_t add_use(uint64_t hash, ir::Value x, bool constants_count) const {
    if (x.op() == Op::Constant && constants_count) {
      hash = hash_combine(hash, x.node->attributes.hash());
    }
    return hash_combine(hash_combine(hash, hashes_[x.node->id]), x.index);
  }

  uint64_t hash_of(const Node& node) const {
    auto hash = static_cast<uint64_t>(node.op);
    const auto* mark = node.attributes.find<ir::ShardingAttrs>();
    const bool feeds_devices = node.op == Op::PerDevice ||
                               (mark != nullptr && mark->role == ir::ShardingAttrs::Role::Split);
    for (const ir::Value x : node.operands) {
      hash = add_use(hash, x, !is_for_each_device_ && !feeds_devices);
    }
    for (const Shape& shape : node.shapes) {
      hash = hash_combine(hash, static_cast<uint64_t>(shape.type));
      for (const int64_t size : shape.dims) hash = hash_combine(hash, size);
    }
    for (const ir::Region& region : node.regions) {
      hash = hash_combine(hash, Hasher(*region, is_for_each_device_).run());
    }
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      return hash_combine(hash, Hasher(*call->body, true).run());
    }
    if (const auto* call = node.attributes.find<ir::ForeignCallAttrs>()) {
      return hash_combine(hash, std::hash<std::string>()(call->target));
    }
    return node.op == Op::Constant ? hash : hash_combine(hash, node.attributes.hash());
  }

  const ir::Graph& graph_;
  bool is_for_each_device_;
  std::vector<uint64_t> hashes_;
};

}  // namespace

uint64_t identity_of(const ir::Program& program, bool is_for_each_device) {
  uint64_t hash = Hasher(*program.main, is_for_each_device).run();
  for (const auto* ports : {&program.parameters, &program.results}) {
    for (const ir::Port& port : *ports) {
      if (!port.sharding) continue;
      hash = hash_combine(hash, std::hash<std::string>()(to_string(*port.sharding)));
    }
  }
  return hash;
}

}  // namespace nybble::spmd
