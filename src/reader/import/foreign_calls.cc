// Custom calls of handlers that the host registers.
#include <algorithm>

#include "expand/lapack.h"
#include "ir/custom_call.h"
#include "reader/import/shape_operands.h"
#include "reader/import/sharding_syntax.h"

namespace nybble::reader {
namespace {

using ir::CallAttribute;
using ir::Values;
using Convention = ir::ForeignCallAttrs::Convention;

std::vector<CallAttribute> call_attributes(const Dictionary& dictionary);

Tensor numbers_of(std::span<const Attribute* const> items, const Dims& dims) {
  const Tensor tensor =
      Tensor::zeros({items.empty() ? ElementType::I64 : items[0]->type->element, dims});
  for (size_t i = 0; i < items.size(); ++i) tensor.set_bits(i, items[i]->integer);
  return tensor;
}

CallAttribute call_attribute(std::string name, const Attribute* value) {
  using enum Attribute::Kind;
  using Kind = CallAttribute::Kind;
  const auto is_number = [](const Attribute* item) {
    return item->kind == Integer || item->kind == Float;
  };
  if (is_number(value)) return {std::move(name), Kind::Scalar, numbers_of({&value, 1}, {})};
  if (value->kind == Elements) return {std::move(name), Kind::Array, value->as_tensor()};
  if (value->kind == Array && std::ranges::all_of(value->items, is_number)) {
    return {std::move(name), Kind::Array, numbers_of(value->items, {std::ssize(value->items)})};
  }
  if (value->kind == String) return {std::move(name), Kind::String, {}, std::string(value->text)};
  require(value->kind == Dictionary, "the attribute {} is of a kind that the FFI cannot pass: {}",
          quoted(name), *value);
  return {std::move(name), Kind::Dictionary, {}, {}, call_attributes(value->fields)};
}

std::vector<CallAttribute> call_attributes(const Dictionary& dictionary) {
  std::vector<CallAttribute> attributes;
  attributes.reserve(dictionary.entries.size());
  for (const auto& [name, value] : dictionary.entries) {
    attributes.push_back(call_attribute(std::string(name), value));
  }
  std::ranges::sort(attributes, {}, &CallAttribute::name);
  return attributes;
}

// JAX keeps a typed call's attributes beside backend_config, where older StableHLO has no room.
const Dictionary* typed_config(const Dictionary& attributes) {
  for (const std::string_view name : {"mhlo.backend_config", "backend_config"}) {
    const Attribute* config = attributes.find(name);
    if (config != nullptr && config->kind == Attribute::Kind::Dictionary) return &config->fields;
  }
  return nullptr;
}

bool has_tuple_operand(const Site& site) {
  return std::ranges::any_of(site.op.operands, [&](ValueId id) {
    const Type& type = *site.importer.module().value_types[id];
    return type.kind == Type::Kind::Tuple || leaf_count(type) != 1;
  });
}

void check_layouts(const Site& site) {
  for (const Attribute* tiling : site.attributes.array("result_tilings")) {
    if (!tiling->as_array().empty()) unimplemented("results in tiles are not supported");
  }
  const size_t operands = site.attributes.array("operand_layouts").size();
  const size_t results = site.attributes.array("result_layouts").size();
  if (operands + results == 0) return;
  require(!has_tuple_operand(site), "a tuple cannot have a layout");
  require(operands == site.op.operands.size() && results == site.result_types.size(),
          "there are {} operand_layouts and {} result_layouts for {} operands and {} results",
          operands, results, site.op.operands.size(), site.result_types.size());
}

// From major to minor, which is the reverse of a layout.
Dims axis_order(const Attribute* layout, const Shape& shape) {
  if (layout == nullptr) return sequence(shape.rank());
  const bool is_token = shape.type == ElementType::Token;
  Dims order = layout->as_integers();
  require(std::ranges::is_permutation(order, sequence(is_token ? 0 : shape.rank())),
          "the layout {} does not suit {}", order, shape);
  std::ranges::reverse(order);
  return is_token ? sequence(shape.rank()) : order;
}

Dims aliases_of(const Site& site) {
  const Dims passed = passed_operands(site);
  Dims aliases(site.result_types.size(), -1);
  for (const Attribute* alias : site.attributes.array("output_operand_aliases")) {
    const Dictionary& fields = alias->as_dictionary();
    const Dims path = fields.integers("output_tuple_indices");
    if (path.size() > 1 || has_tuple_operand(site)) {
      unimplemented("aliases within tuples are not supported");
    }
    const int64_t result = path.empty() ? 0 : path[0];
    require(result >= 0 && result < std::ssize(aliases), "there is no result {} to alias", result);
    const int64_t operand = fields.integer("operand_index");
    aliases[result] = std::ranges::find(passed, operand) - passed.begin();
    require(
        aliases[result] < std::ssize(passed) && fields.integers("operand_tuple_indices").empty(),
        "result {} cannot alias operand {}", result, operand);
  }
  return aliases;
}

// Portable artifacts write a missing backend_config as an empty one of either kind.
void check_config(const Site& site) {
  const Attribute* config = site.attributes.find("backend_config");
  if (config == nullptr) return;
  const int64_t version = site.attributes.integer("api_version", 1);
  const bool is_typed = version == static_cast<int64_t>(Convention::Typed);
  require(is_typed ? config->kind != Attribute::Kind::String || config->text.empty()
                   : config->fields.entries.empty(),
          "the backend_config of api_version {} must be a {}", version,
          is_typed ? "dictionary" : "string");
}

Convention convention_of(const Site& site) {
  const int64_t version = site.attributes.integer("api_version", 1);
  if (version < 1 || version > static_cast<int64_t>(Convention::Typed)) {
    unimplemented("the api_version {} is not one from 1 to 4", version);
  }
  const auto convention = static_cast<Convention>(version);
  const bool has_tuple =
      has_tuple_operand(site) ||
      (site.op.results.size() > 1 && site.op.results.size() != site.result_types.size());
  if (convention != Convention::Typed && has_tuple) {
    unimplemented("the target {} is not built in, and untyped calls cannot pass tuples",
                  quoted(site.attributes.string("call_target_name")));
  }
  return convention;
}

Values import_foreign_call(Site& site) {
  ir::Builder& builder = site.builder;
  check_config(site);
  check_layouts(site);
  ir::ForeignCallAttrs attrs{std::string(site.attributes.string("call_target_name"))};
  const Dictionary* config = typed_config(site.attributes);
  if (config != nullptr) attrs.attributes = call_attributes(*config);
  attrs.convention = config != nullptr ? Convention::Typed : convention_of(site);
  if (attrs.convention != Convention::Typed)
    attrs.opaque = site.attributes.string("backend_config");
  attrs.aliases = aliases_of(site);
  attrs.side_effects = site.attributes.flag("has_side_effect");
  attrs.partition = find_partition(site.importer, site.attributes);

  const Dims passed = passed_operands(site);
  const auto operand_layouts = site.attributes.array("operand_layouts");
  const auto result_layouts = site.attributes.array("result_layouts");
  ir::Node call{ir::Op::CustomCall};
  for (size_t i = 0; i < site.operands.size(); ++i) {
    const ir::Value x = site.operands[i];
    attrs.operand_dims.push_back(x.dims());
    const Attribute* layout = operand_layouts.empty() ? nullptr : operand_layouts[passed[i]];
    call.operands.push_back(builder.transpose(x, axis_order(layout, x.shape())));
  }
  const std::vector<Shape> shapes = site.result_shapes();
  std::vector<Dims> orders;
  for (size_t i = 0; i < shapes.size(); ++i) {
    orders.push_back(axis_order(result_layouts.empty() ? nullptr : result_layouts[i], shapes[i]));
    attrs.result_dims.push_back(shapes[i].dims);
    call.shapes.push_back({shapes[i].type, pick(shapes[i].dims, orders[i])});
  }
  call.attributes = std::move(attrs);
  const std::optional<Values> served = expand::without_lapack(builder, call);
  Values results = served ? *served : builder.add(std::move(call));
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!std::ranges::is_sorted(orders[i])) {
      results[i] = builder.broadcast(results[i], shapes[i].dims, orders[i]);
    }
  }
  return results;
}

constexpr OpImporter kImporters[] = {
    {"custom_call *", kVariadic, import_foreign_call, Quantized::Stored},
};

}  // namespace

OpImporters foreign_call_importers() { return kImporters; }

}  // namespace nybble::reader
