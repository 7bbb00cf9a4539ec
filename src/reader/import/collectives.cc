// The ops by which a program meets other devices and its host.
#include "spmd/collectives.h"

#include <algorithm>

#include "reader/import/mesh.h"
#include "reader/import/scalar_regions.h"
#include "reader/import/sharding_syntax.h"
#include "reader/import/site.h"
#include "reader/text/text.h"

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;
using spmd::Collectives;
using spmd::GroupMode;
using Route = ir::TransferAttrs::Route;

const ir::Grid& grid_of(const Site& site) { return site.importer.options().grid; }

// Rows may be padded with -1.
std::vector<Dims> rows_of(const Site& site, std::string_view name) {
  const Attribute* given = site.attributes.find(name);
  if (given == nullptr) return {};
  if (given->kind == Attribute::Kind::Struct) {
    return Mesh(site.importer, given->fields.get("mesh")).groups(given->fields.array("axes"));
  }
  std::vector<Dims> rows;
  if (given->kind == Attribute::Kind::Array) {
    for (const Attribute* row : given->items) rows.push_back(row->as_integers());
    return rows;
  }
  require(given->kind == Attribute::Kind::Elements &&
              given->type->shape().count() <= 4 * ir::kMaxDevices,
          "{} must be a matrix of at most {} devices", name, ir::kMaxDevices);
  const Dims ids = given->as_integers();
  for (size_t i = 0; i < ids.size(); ++i) {
    require(given->type->dims.size() == 2, "{} must be a matrix", name);
    if (i % given->type->dims[1] == 0) rows.emplace_back();
    if (ids[i] != -1) rows.back().push_back(ids[i]);
  }
  return rows;
}

GroupMode mode_of(const Site& site, GroupMode with_channel) {
  if (site.attributes.flag("use_global_device_ids")) return GroupMode::FlattenedIds;
  return site.attributes.integer("channel_id", 0) > 0 ? with_channel : GroupMode::CrossReplica;
}

Collectives collectives_of(const Site& site, GroupMode with_channel) {
  const ir::Grid& grid = grid_of(site);
  return {site.builder,
          spmd::device_groups(rows_of(site, "replica_groups"), mode_of(site, with_channel), grid),
          grid};
}

// For the ops that have no result on a device outside their groups.
Collectives complete_collectives_of(const Site& site, GroupMode with_channel) {
  Collectives group = collectives_of(site, with_channel);
  group.require_every_device();
  return group;
}

std::vector<Dims> pairs_of(const Site& site, GroupMode mode) {
  const std::vector<Dims> pairs = rows_of(site, "source_target_pairs");
  return pairs.empty() ? pairs : spmd::device_groups(pairs, mode, grid_of(site));
}

// The combiner may use values from around it, and control flow.
auto combiner_of(const Site& site) {
  Closure closure = close_scalar_region(site, site.body(), 2);
  const ir::Graph& region = closure.graph();
  require(region.results.size() == 1 && region.parameters[0].type() == region.results[0].type() &&
              region.parameters[1].type() == region.results[0].type(),
          "the region must take two scalars of the one type that it returns");
  return [&site, closure = std::move(closure)](Value a, Value b) {
    return apply_to_elements(site.builder, closure, {a, b})[0];
  };
}

// An operand in the type of the combiner, which may be wider.
Value promoted(const Site& site, size_t index) {
  return promote_operand(site, index, *site.importer.argument_types(site.body())[0]);
}

Values for_each_operand(const Site& site, FunctionRef<Value(size_t index)> build) {
  const bool has_roots = site.attributes.flag("has_dynamic_root");
  Values results;
  for (size_t i = 0; i + (has_roots ? 1 : 0) < site.operands.size(); ++i) {
    results.push_back(build(i));
  }
  return results;
}

Value root_of(const Site& site, size_t index) {
  ir::Builder& builder = site.builder;
  if (!site.attributes.flag("has_dynamic_root")) return builder.scalar(ElementType::I32, 0);
  return builder.reshape(builder.slice_axis(site.operands.back(), 0, index, index + 1), {});
}

Values import_all_gather(Site& site) {
  const Collectives group = complete_collectives_of(site, GroupMode::CrossReplicaAndPartition);
  const int64_t axis = site.attributes.integer("all_gather_dim");
  return for_each_operand(site, [&](size_t i) { return group.all_gather(site.operand(i), axis); });
}

Values import_all_reduce(Site& site) {
  const Collectives group = complete_collectives_of(site, GroupMode::CrossReplicaAndPartition);
  const auto combiner = combiner_of(site);
  return for_each_operand(site,
                          [&](size_t i) { return group.all_reduce(promoted(site, i), combiner); });
}

Values import_reduce_scatter(Site& site) {
  const Collectives group = complete_collectives_of(site, GroupMode::CrossReplicaAndPartition);
  const int64_t axis = site.attributes.integer("scatter_dimension");
  const auto combiner = combiner_of(site);
  return {group.reduce_scatter(promoted(site, 0), axis, combiner)};
}

Values import_all_to_all(Site& site) {
  const Collectives group = complete_collectives_of(site, GroupMode::CrossPartition);
  const int64_t count = site.attributes.integer("split_count");
  require(count == group.size(), "split_count is {}, but a group has {} devices", count,
          group.size());
  return for_each_operand(site, [&](size_t i) {
    return group.all_to_all(site.operand(i), site.attributes.integer("split_dimension"),
                            site.attributes.integer("concat_dimension"));
  });
}

// XLA's extension, which keeps its groups in backend_config. The last operand, the lengths that a
// device receives, follows from those that the others send.
Values import_ragged_all_to_all(Site& site) {
  const Dictionary& config = site.attributes.get("backend_config").as_dictionary();
  const Site inner{site.importer, site.builder, site.op, config};
  return {collectives_of(inner, GroupMode::CrossPartition)
              .ragged_all_to_all(site.operand(0), site.operand(1), site.operand(2), site.operand(3),
                                 site.operand(4))};
}

Values import_broadcast(Site& site) {
  const Collectives group = collectives_of(site, GroupMode::CrossPartition);
  return for_each_operand(
      site, [&](size_t i) { return group.broadcast(site.operand(i), root_of(site, i)); });
}

Values import_reduce(Site& site) {
  const Collectives group = collectives_of(site, GroupMode::CrossPartition);
  const auto combiner = combiner_of(site);
  return for_each_operand(
      site, [&](size_t i) { return group.reduce(promoted(site, i), root_of(site, i), combiner); });
}

Values import_cross_replica_sum(Site& site) {
  const auto add = [&](Value a, Value b) { return site.builder.binary(Op::Add, a, b); };
  return {complete_collectives_of(site, GroupMode::CrossReplica).all_reduce(site.operand(), add)};
}

Values import_permute(Site& site) {
  return {spmd::collective_permute(site.builder, site.operand(),
                                   pairs_of(site, mode_of(site, GroupMode::CrossPartition)),
                                   grid_of(site).size())};
}

// JAX starts an asynchronous collective with a custom call that holds its attributes as JSON.
// The whole collective runs there, and the call that ends it has nothing left to do.
template <Values (*kImport)(Site&)>
Values import_start(Site& site) {
  const Dictionary& frontend = site.attributes.get("mhlo.frontend_attributes").as_dictionary();
  // But for its colons, that is an MLIR dictionary.
  std::string json(frontend.get("async_collective_config").as_string());
  std::ranges::replace(json, ':', '=');
  Module owner;
  Dictionary config = text::read_attribute(json, owner)->as_dictionary();
  for (NamedAttribute& entry : config.entries) {
    if (entry.name == "all_gather_dimension") entry.name = "all_gather_dim";
    if (entry.name == "permutation") entry.name = "source_target_pairs";
  }
  for (const NamedAttribute& entry : site.attributes.entries) config.entries.push_back(entry);
  Site inner{site.importer, site.builder,       site.op,           config,
             site.operands, site.operand_types, site.result_types, site.quantized};
  return kImport(inner);
}

template <bool kReplica>
Values import_id(Site& site) {
  const ir::Grid& grid = grid_of(site);
  Dims table = sequence(grid.size());
  for (int64_t& id : table) id = kReplica ? id / grid.partitions : id % grid.partitions;
  return {site.builder.convert(spmd::device_entry(site.builder, table), ElementType::U32)};
}

ir::TransferAttrs transfer_of(const Site& site, bool receives) {
  if (site.op.name.ends_with("feed")) return {Route::Feed};
  const int64_t channel = site.attributes.integer("channel_id");
  require(channel >= 0, "the channel {} is negative", channel);
  const ir::Grid& grid = grid_of(site);
  const std::vector<Dims> pairs =
      pairs_of(site, grid.partitions > 1 ? GroupMode::CrossPartition : GroupMode::CrossReplica);
  if (site.attributes.flag("is_host_transfer") || pairs.empty()) {
    return {
        Route::Channel, channel, {}, find_partition(site.importer, site.attributes).value_or(0)};
  }
  return {Route::Peer, channel, spmd::other_ends(pairs, grid.size(), receives)};
}

// Effects keep their order, so tokens need not be threaded through.
Values import_send(Site& site) {
  require(!site.operands.empty(), "expected a token");
  site.builder.add({Op::HostTransfer,
                    site.operand_range(0, site.operands.size() - 1),
                    {},
                    transfer_of(site, false)});
  return {site.builder.token()};
}

Values import_receive(Site& site) {
  std::vector<Shape> shapes = site.result_shapes();
  require(!shapes.empty(), "expected a token");
  shapes.pop_back();
  return join(site.builder.add({Op::HostTransfer, {}, shapes, transfer_of(site, true)}),
              {site.builder.token()});
}

constexpr OpImporter kImporters[] = {
    {"custom_call all-gather-done", 1, import_identity, Quantized::Stored},
    {"custom_call all-gather-start", 1, import_start<import_all_gather>, Quantized::Stored},
    {"custom_call all-reduce-done", 1, import_identity, Quantized::Stored},
    {"custom_call all-reduce-start", 1, import_start<import_all_reduce>, Quantized::Stored},
    {"custom_call all-to-all-done", 1, import_identity, Quantized::Stored},
    {"custom_call all-to-all-start", 1, import_start<import_all_to_all>, Quantized::Stored},
    {"custom_call collective-permute-done", 1, import_identity, Quantized::Stored},
    {"custom_call collective-permute-start", 1, import_start<import_permute>, Quantized::Stored},
    {"custom_call ragged_all_to_all", 6, import_ragged_all_to_all, Quantized::Stored},
    {"custom_call reduce-scatter-done", 1, import_identity, Quantized::Stored},
    {"custom_call reduce-scatter-start", 1, import_start<import_reduce_scatter>, Quantized::Stored},
    {"stablehlo.all_gather", kVariadic, import_all_gather, Quantized::Stored},
    {"stablehlo.all_reduce", kVariadic, import_all_reduce, Quantized::Stored},
    {"stablehlo.all_to_all", kVariadic, import_all_to_all, Quantized::Stored},
    {"stablehlo.collective_broadcast", kVariadic, import_broadcast},
    {"stablehlo.collective_permute", 1, import_permute},
    {"stablehlo.collective_reduce", kVariadic, import_reduce, Quantized::Stored},
    {"stablehlo.cross-replica-sum", 1, import_cross_replica_sum},
    {"stablehlo.infeed", 1, import_receive, Quantized::Stored},
    {"stablehlo.outfeed", kVariadic, import_send, Quantized::Stored},
    {"stablehlo.partition_id", 0, import_id<false>},
    {"stablehlo.recv", 1, import_receive, Quantized::Stored},
    {"stablehlo.reduce_scatter", 1, import_reduce_scatter, Quantized::Stored},
    {"stablehlo.replica_id", 0, import_id<true>},
    {"stablehlo.send", kVariadic, import_send, Quantized::Stored},
};

}  // namespace

OpImporters collective_importers() { return kImporters; }

}  // namespace nybble::reader
