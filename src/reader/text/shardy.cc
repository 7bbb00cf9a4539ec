#include "reader/text/shardy.h"

namespace nybble::reader::text {

using Kind = Attribute::Kind;

const Attribute* ShardyParser::attribute(std::string_view mnemonic) {
  if (mnemonic == "mesh") return mesh();
  if (mnemonic == "sharding") return sharding();
  const Attribute* value = nullptr;
  if (mnemonic == "sharding_per_value" && in_.accept("<")) value = shardings();
  if (in_.accept("<manual_axes")) value = names();
  if (in_.accept("<axis_ref_list")) value = axes();
  if (in_.accept("<list_of_axis_ref_lists") || in_.accept("<all_to_all_param_list"))
    value = axes_by_dimension();
  if (value != nullptr) in_.expect(">");
  return value;
}

const Attribute* ShardyParser::list_of(std::string_view brackets,
                                       FunctionRef<const Attribute*()> item) {
  std::vector<const Attribute*> items;
  in_.list(brackets.substr(0, 1), brackets.substr(1), [&] { items.push_back(item()); });
  return module_.array(std::move(items));
}

const Attribute* ShardyParser::mesh() {
  in_.expect("<");
  const Attribute* axes = list_of("[]", [&] {
    const Attribute* name = module_.text(Kind::String, attributes_.name());
    in_.expect("=");
    return module_.structure("sdy.mesh_axis",
                             {{{"name", name}, {"size", module_.integer(in_.integer())}}});
  });
  const Attribute* device_ids = module_.array({});
  if (in_.accept(",")) {
    in_.expect_word("device_ids");
    in_.expect("=");
    device_ids = attributes_.attribute();
  }
  in_.expect(">");
  return module_.structure("sdy.mesh", {{{"axes", axes}, {"device_ids", device_ids}}});
}

const Attribute* ShardyParser::sharding() {
  Dictionary fields;
  in_.expect("<");
  fields.add("mesh",
             in_.accept_word("mesh") ? mesh() : module_.text(Kind::Symbol, attributes_.symbol()));
  in_.expect(",");
  fields.add("dim_shardings", list_of("[]", [&] { return dimension_sharding(); }));
  fields.add("replicated_axes", module_.array({}));
  while (in_.accept(",")) {
    const bool replicated = in_.accept_word("replicated");
    if (!replicated) in_.expect_word("unreduced");
    in_.expect("=");
    if (replicated) {
      fields.entries[2].value = axes();
      continue;
    }
    const int reduction = in_.accept_word("max") ? 1 : in_.accept_word("min") ? 2 : 0;
    in_.accept_word("sum");
    fields.add("unreduced_axes", axes());
    if (reduction != 0) fields.add("reduction_op", module_.integer(reduction));
  }
  in_.expect(">");
  return module_.structure("sdy.sharding", std::move(fields));
}

const Attribute* ShardyParser::dimension_sharding() {
  std::vector<const Attribute*> axes;
  bool closed = true;
  in_.list("{", "}", [&] {
    closed = !in_.accept("?");
    if (closed) axes.push_back(axis());
  });
  Dictionary fields{
      {{"axes", module_.array(std::move(axes))}, {"is_closed", module_.boolean(closed)}}};
  if (in_.accept("p")) fields.add("priority", module_.integer(in_.integer()));
  return module_.structure("sdy.dimension_sharding", std::move(fields));
}

const Attribute* ShardyParser::shardings() {
  return list_of("[]", [&] { return sharding(); });
}

const Attribute* ShardyParser::names() {
  const Attribute* references = axes();
  std::vector<const Attribute*> names;
  for (const Attribute* reference : references->items) {
    if (reference->fields.find("sub_axis_info") != nullptr) return references;
    names.push_back(reference->fields.find("name"));
  }
  return module_.array(std::move(names));
}

const Attribute* ShardyParser::axes() {
  return list_of("{}", [&] { return axis(); });
}

const Attribute* ShardyParser::axes_by_dimension() {
  return list_of("[]", [&] {
    const Attribute* moved = axes();
    if (!in_.accept(":")) return moved;
    const Attribute* from = module_.integer(in_.integer());
    in_.expect("->");
    return module_.structure(
        "sdy.all_to_all_param",
        {{{"axes", moved}, {"src_dim", from}, {"tgt_dim", module_.integer(in_.integer())}}});
  });
}

const Attribute* ShardyParser::axis() {
  Dictionary fields{{{"name", module_.text(Kind::String, attributes_.name())}}};
  if (in_.accept(":")) {
    const Attribute* part = optional_sub_axis();
    if (part == nullptr) in_.expected("a sub-axis such as (1)2");
    fields.add("sub_axis_info", part);
  }
  return module_.structure("sdy.axis_ref", std::move(fields));
}

const Attribute* ShardyParser::optional_sub_axis() {
  const size_t start = in_.position();
  if (!in_.accept("(") || !is_digit(in_.peek())) {
    in_.seek(start);
    return nullptr;
  }
  const Attribute* before = module_.integer(in_.integer());
  in_.expect(")");
  return module_.structure("sdy.sub_axis_info",
                           {{{"pre_size", before}, {"size", module_.integer(in_.integer())}}});
}

}  // namespace nybble::reader::text
