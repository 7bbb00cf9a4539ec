#include "spmd/processes/explain.h"

#include <algorithm>
#include <cstdio>

#include "ir/custom_call.h"

namespace nybble::spmd {
namespace {

std::string name_of(const ir::Node& node) {
  std::string name(info(node.op).name);
  if (node.op == ir::Op::Routine) name = node.attributes.describe();
  if (node.attributes.find<ir::ShardingAttrs>() != nullptr) name = "sharding";
  if (const auto* call = node.attributes.find<ir::ForeignCallAttrs>()) name = call->target;
  if (node.location) name += " at " + *node.location;
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return name;
}

int64_t elements_of_first(const Layout& layout) {
  int64_t count = 0;
  for (const Place& place : layout.places_of(0)) count += place.box.count();
  return count;
}

std::string_view kind_of(const Layout& from, const Layout& to) {
  if (from.terms > 1) return "reduced";
  return elements_of_first(to) >= 2 * elements_of_first(from) ? "gathered" : "moved";
}

}  // namespace

void Explainer::explain(ir::Value array, const Layout& from, const Layout& to,
                        const Traffic& incoming) const {
  if (!is_on_) return;
  const std::string line = fmt::format(
      "nybble: {}{} {} is {} between processes; this one receives {} bytes in {} message{}\n",
      node_ != nullptr ? name_of(*node_) : "return",
      lacks_rule_ ? " has no rule for this sharding, so" : ":", array.shape(), kind_of(from, to),
      incoming.bytes, incoming.messages, incoming.messages == 1 ? "" : "s");
  std::fputs(line.c_str(), stderr);
}

}  // namespace nybble::spmd
