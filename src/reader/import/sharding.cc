// Annotations of where data live, and regions that run on each device. With one partition they
// all vanish; otherwise spmd/place.h resolves what is built here.
#include "reader/import/sharding.h"

#include <algorithm>

#include "ir/devices.h"
#include "reader/import/sharding_syntax.h"

namespace nybble::reader {
namespace {

using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

bool is_partitioned(const Site& site) { return site.importer.options().grid.partitions > 1; }

Values add_note(const Site& site, const ir::ShardingNoteAttrs& note) {
  if (is_partitioned(site)) site.builder.add({ir::Op::CustomCall, site.operands, {}, note});
  return {};
}

Values import_group(Site& site) {
  return add_note(site, {ir::ShardingNoteAttrs::Role::Group,
                         std::to_string(site.attributes.integer("group_id"))});
}

Values import_inspection(Site& site) {
  return add_note(site, {ir::ShardingNoteAttrs::Role::Inspect,
                         std::string(site.attributes.string("backend_config"))});
}

// The last operands are the function's results on whole arrays, for when no host is there to ask.
Values import_custom_partitioning(Site& site) {
  const size_t results = site.result_types.size();
  require(results <= site.operands.size(), "expected an operand for each result");
  const size_t operands = site.operands.size() - results;
  ir::HostRuleAttrs rule{std::string(site.attributes.string("backend_config")),
                         site.attributes.integers("nybble.factor_sizes")};
  const spmd::ShardingHost* host = site.importer.options().host;
  if (!site.importer.options().grid.spans_processes() || !is_partitioned(site) || host == nullptr ||
      !host->knows(rule.key)) {
    return site.operand_range(operands);
  }
  for (const Attribute* array : site.attributes.array("nybble.factors")) {
    ir::AxisFactors& axes = rule.arrays.emplace_back();
    for (const Attribute* axis : array->as_array()) axes.push_back(axis->as_integers());
  }
  return site.builder.add(
      {ir::Op::CustomCall, site.operand_range(0, operands), site.result_shapes(), std::move(rule)});
}

Values import_shardy_hint(Site& site) {
  if (!is_partitioned(site)) return site.operands;
  const Attribute* given = site.attributes.find("out_sharding");
  const Value x = site.operand();
  if (given == nullptr) given = &site.attributes.get("sharding");
  const ir::Sharding sharding = read_shardy_sharding(site.importer, *given, x.rank());
  return {mark_sharding(site.builder, x, {Role::Hint, sharding, open_axes_of(*given)})};
}

Values import_hint(Site& site) {
  if (site.operands.size() != 1) return site.operands;
  const auto sharding = find_sharding(site.importer, site.attributes, site.operand().rank());
  if (!sharding) return site.operands;
  const Dims open_axes = parse_unspecified_dims(site.attributes.string("backend_config"));
  return {mark_sharding(site.builder, site.operand(), {Role::Hint, *sharding, open_axes})};
}

Values call_per_device(const Site& site, const ir::Region& body, const Values& operands) {
  return site.builder.add(
      {ir::Op::PerDevice, operands, shapes_of(body->results), ir::PerDeviceAttrs{body}});
}

Values import_manual_computation(Site& site) {
  const std::span<const Block> body = site.regions(1);
  if (!is_partitioned(site)) return site.importer.inline_block(body[0], site.operands);
  const auto mark = [&](Values values, std::string_view name, Role role) {
    const auto shardings = site.attributes.array(name);
    require(shardings.size() == values.size(), "{} has {} entries for {} arrays", name,
            shardings.size(), values.size());
    const Attribute* axes = role == Role::Hint ? nullptr : &site.attributes.get("manual_axes");
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = mark_sharding(
          site.builder, values[i],
          {role, read_shardy_sharding(site.importer, *shardings[i], values[i].rank(), axes),
           open_axes_of(*shardings[i])});
    }
    return values;
  };
  const Values tiles = mark(site.operands, "in_shardings", Role::Split);
  const Closure closure = site.importer.close(body, shapes_of(tiles));
  const Values results = call_per_device(site, closure.regions[0], join(tiles, closure.captures));
  return mark(mark(results, "out_shardings", Role::Join), "out_shardings", Role::Hint);
}

// The Sharding before it says how to cut.
Values import_full_to_shard(Site& site) {
  const auto* hint = site.operand().node->attributes.find<ir::ShardingAttrs>();
  if (site.operand().count() == 0) return {site.builder.splat(site.result_shape(), 0)};
  if (!is_partitioned(site)) return site.operands;
  if (hint == nullptr) {
    require(site.operand().shape() == site.result_shape(),
            "the operand must come from a Sharding custom call");
    return site.operands;
  }
  return {mark_sharding(site.builder, site.operand(), {Role::Split, hint->sharding})};
}

Values import_shard_to_full(Site& site) {
  const auto sharding = find_sharding(site.importer, site.attributes, site.operand().rank());
  if (!sharding) return site.operands;
  const auto join_tiles = [&](ir::Builder& builder, const Values& tiles) {
    return Values{mark_sharding(builder, tiles[0], {Role::Join, *sharding})};
  };
  if (!is_manual(site.attributes)) return join_tiles(site.builder, site.operands);
  // The region lies within another, so the result still differs between devices.
  return call_per_device(site, ir::make_region(shapes_of(site.operands), join_tiles),
                         site.operands);
}

constexpr OpImporter kImporters[] = {
    {"custom_call SPMDFullToShardShape", 1, import_full_to_shard, Quantized::Stored},
    {"custom_call SPMDShardToFullShape", 1, import_shard_to_full, Quantized::Stored},
    {"custom_call Sharding", kVariadic, import_hint, Quantized::Stored},
    {"custom_call nybble.custom_partitioning", kVariadic, import_custom_partitioning,
     Quantized::Stored},
    {"custom_call nybble.inspect_sharding", 1, import_inspection, Quantized::Stored},
    {"custom_call xla.sdy.FuncResultSharding", kVariadic, import_identity, Quantized::Stored},
    {"sdy.all_gather", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.all_reduce", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.all_slice", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.all_to_all", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.collective_permute", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.data_flow_edge", 1, import_identity, Quantized::Stored},
    {"sdy.manual_computation", kVariadic, import_manual_computation, Quantized::Stored},
    {"sdy.propagation_barrier", 1, import_identity, Quantized::Stored},
    {"sdy.reduce_scatter", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.reshard", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.sharding_constraint", 1, import_shardy_hint, Quantized::Stored},
    {"sdy.sharding_group", 1, import_group, Quantized::Stored},
};

}  // namespace

bool has_manual_regions(const Operation& op) {
  const Attribute* target = op.attributes.find("call_target_name");
  if (target != nullptr && target->text.starts_with("SPMD")) return true;
  return std::ranges::any_of(op.regions, [](const Block& block) {
    return std::ranges::any_of(block.operations, has_manual_regions);
  });
}

bool is_per_device_call(const Site& site) {
  if (!is_partitioned(site)) return false;
  const auto is_tile = [](Value x) {
    const auto* mark = x.node->attributes.find<ir::ShardingAttrs>();
    return mark != nullptr && mark->role == Role::Split;
  };
  return site.attributes.string("callee").starts_with("shmap_body") ||
         (!site.operands.empty() && std::ranges::all_of(site.operands, is_tile));
}

Values import_per_device_call(Site& site) {
  const ir::Region body =
      site.importer.import_function(site.attributes.string("callee"), shapes_of(site.operands));
  return call_per_device(site, body, site.operands);
}

OpImporters sharding_importers() { return kImporters; }

}  // namespace nybble::reader
