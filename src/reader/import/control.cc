// Calls, control flow, tuples and tokens.
#include <algorithm>

#include "ir/match.h"
#include "reader/import/sharding.h"
#include "reader/import/site.h"

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

Values import_call(Site& site) {
  if (is_per_device_call(site)) return import_per_device_call(site);
  return site.importer.inline_call(site.attributes.get("callee").as_string(), site.operands);
}

Values import_composite(Site& site) { return site.decompose(); }

// For ops that only mark their region.
Values import_region(Site& site) {
  return site.importer.inline_block(site.regions(1)[0], site.operands);
}

// Older producers give the region no arguments, and let it use the operands directly.
Values import_async_start(Site& site) {
  const Block& body = site.regions(1)[0];
  return site.importer.inline_block(body, body.arguments.empty() ? Values{} : site.operands);
}

Values import_while(Site& site) {
  const std::vector<Shape> carried = ir::shapes_of(site.operands);
  const Closure closure = site.importer.close(site.regions(2), carried);
  return site.builder.add(
      {Op::While, join(site.operands, closure.captures), carried, {}, closure.regions});
}

// With a constant index the other branches are not read: a program exported for several platforms
// picks its own that way, and the rest may call code that exists only elsewhere.
Values branch(Site& site, Value index) {
  const std::span<const Block> branches = site.op.regions;
  require(!branches.empty(), "expected a branch");
  if (const std::optional<uint64_t> known = ir::splat_bits(index); known && index.rank() == 0) {
    return site.importer.inline_block(branches[std::min<size_t>(*known, branches.size() - 1)], {});
  }
  const Closure closure = site.importer.close(branches, {});
  return site.builder.add({Op::Case,
                           join({index}, closure.captures),
                           ir::shapes_of(closure.graph().results),
                           {},
                           closure.regions});
}

Values import_case(Site& site) {
  require(site.operand().type() == ElementType::I32, "the index is {}, but should be an i32",
          site.operand().shape());
  return branch(site, site.operand());
}

Values import_if(Site& site) {
  site.regions(2);
  require(site.operand().type() == ElementType::Bool, "the predicate is {}, but should be an i1",
          site.operand().shape());
  const Value is_false = site.builder.unary(Op::Not, site.operand());
  return branch(site, site.builder.convert(is_false, ElementType::I32));
}

Values import_get_tuple_element(Site& site) {
  require(site.op.operands.size() == 1, "expected one operand");
  const Type& tuple = *site.importer.module().value_types[site.op.operands[0]];
  const int64_t index = site.attributes.integer("index");
  require(tuple.kind == Type::Kind::Tuple && index >= 0 && index < std::ssize(tuple.members),
          "{} has no element {}", tuple, index);
  size_t first = 0;
  for (int64_t i = 0; i < index; ++i) first += leaf_count(*tuple.members[i]);
  return site.operand_range(first, leaf_count(*tuple.members[index]));
}

// Ops with effects keep their order, so a token need not remember where it came from.
Values import_token(Site& site) {
  for (const Value operand : site.operands) {
    require(operand.type() == ElementType::Token, "expected tokens, not {}", operand.shape());
  }
  return {site.builder.token()};
}

// jax.checkpoint relies on a barrier to compute again what it chose not to keep. Small arrays save
// no memory that way, and no optimisation changes how an op rounds.
ir::Values import_barrier(Site& site) {
  constexpr int64_t kLeastElements = 4096;
  const auto is_small = [](ir::Value operand) { return operand.count() < kLeastElements; };
  if (std::ranges::all_of(site.operands, is_small)) return site.operands;
  return site.builder.add({ir::Op::Barrier, site.operands, ir::shapes_of(site.operands)});
}

constexpr OpImporter kImporters[] = {
    {"builtin.unrealized_conversion_cast", kVariadic, import_identity, Quantized::Stored},
    {"func.call", kVariadic, import_call, Quantized::Stored},
    {"sdy.named_computation", kVariadic, import_region, Quantized::Stored},
    {"stablehlo.after_all", kVariadic, import_token},
    {"stablehlo.async_done", kVariadic, import_identity, Quantized::Stored},
    {"stablehlo.async_start", kVariadic, import_async_start, Quantized::Stored},
    {"stablehlo.case", 1, import_case, Quantized::Stored},
    {"stablehlo.composite", kVariadic, import_composite, Quantized::Stored},
    {"stablehlo.copy", 1, import_identity, Quantized::Stored},
    {"stablehlo.create_token", 0, import_token},
    {"stablehlo.get_tuple_element", kVariadic, import_get_tuple_element, Quantized::Stored},
    {"stablehlo.if", 1, import_if, Quantized::Stored},
    {"stablehlo.optimization_barrier", kVariadic, import_barrier, Quantized::Stored},
    {"stablehlo.tuple", kVariadic, import_identity, Quantized::Stored},
    {"stablehlo.while", kVariadic, import_while, Quantized::Stored},
};

}  // namespace

OpImporters control_importers() { return kImporters; }

}  // namespace nybble::reader
