#include "reader/import/constraints.h"

#include <algorithm>
#include <unordered_map>

#include "reader/normalize.h"

namespace nybble::reader {
namespace {

using Kind = Attribute::Kind;

void check_accuracy(const Site& site) {
  const Attribute* given = site.attributes.find("result_accuracy");
  if (given == nullptr) return;
  const Dictionary& fields = given->as_dictionary();
  for (const std::string_view name : {"atol", "rtol", "ulps"}) {
    const double tolerance = fields.find(name) != nullptr ? fields.number(name) : 0;
    require(tolerance == 0 || (tolerance > 0 && fields.string("mode") == "TOLERANCE"),
            "a result_accuracy of mode {} cannot have {} = {}", fields.string("mode"), name,
            tolerance);
  }
}

// Signedness is in the element type, so an attribute that says otherwise leaves the order open.
void check_compare_type(const Site& site) {
  const Type& type = *site.operand_types[0];
  const std::string_view direction = site.attributes.string("comparison_direction");
  if (!is_integer(type.element) || type.quantization || type.half_part || direction == "EQ" ||
      direction == "NE") {
    return;
  }
  const std::string_view given = site.attributes.string("compare_type");
  require(given != (is_signed(type.element) ? "UNSIGNED" : "SIGNED"),
          "the compare_type {} contradicts {}", given, type);
}

void check_composite_name(const Site& site) {
  const std::string_view name = site.attributes.string("name");
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto is_allowed = [&](char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || c == '_' || c == '$' || c == '.';
  };
  const size_t dot = name.find('.');
  const bool valid = dot < name.find('$') && is_letter(name[0]) && !name.ends_with('.') &&
                     name.find("..") == name.npos && std::ranges::all_of(name, is_allowed);
  require(valid, "the name {} is not of the form namespace.op", quoted(name));
}

void check_precision(const Site& site) {
  const auto precisions = site.attributes.array("precision_config");
  require(precisions.size() <= 2, "precision_config has {} entries for two operands",
          precisions.size());
  const Attribute* passes = site.attributes.find("num_primitive_operations");
  const bool has_algorithm = passes != nullptr && passes->kind == Kind::Integer;
  for (const Attribute* precision : precisions) {
    const std::string_view name = precision->as_string();
    require(name == "DEFAULT" || name == "HIGH" || name == "HIGHEST", "{} is not a precision",
            quoted(name));
    require(name == "DEFAULT" || !has_algorithm, "the precision {} contradicts the algorithm",
            name);
  }
  if (!has_algorithm) return;
  for (const std::string_view name :
       {"lhs_component_count", "rhs_component_count", "num_primitive_operations"}) {
    require(site.attributes.integer(name) > 0, "the algorithm's {} must be positive", name);
  }
  for (const std::string_view name :
       {"lhs_precision_type", "rhs_precision_type", "accumulation_type"}) {
    const Type& type = site.attributes.get(name).as_type();
    require(type.kind == Type::Kind::Scalar ? is_float(type.element) : type.spelling == "tf32",
            "the algorithm's {} is {}, which is not a float type", name, type);
  }
}

void check_padding(const Site& site) {
  const Attribute* padding = site.attributes.find("padding");
  if (padding == nullptr || padding->as_integers().empty()) return;
  const auto is_pair = [](const Attribute* row) { return row->items.size() == 2; };
  require(padding->kind == Kind::Array
              ? std::ranges::all_of(padding->items, is_pair)
              : padding->type->dims.size() == 2 && padding->type->dims[1] == 2,
          "padding must be a low and a high amount for each dimension, not {}", *padding);
}

void check_has_window(const Site& site) {
  if (site.operand().rank() > 0) site.attributes.get("window_dimensions");
}

void check_ascending(const Site& site) {
  for (const std::string_view name : {"collapsed_slice_dims", "operand_batching_dims",
                                      "inserted_window_dims", "input_batching_dims"}) {
    const Dims axes = site.attributes.integers(name);
    require(std::ranges::is_sorted(axes), "{} {} are not ascending", name, axes);
  }
}

template <size_t kFirst>
void check_start_indices(const Site& site) {
  for (const ir::Value start : site.operand_range(kFirst)) {
    require(start.type() == site.operands[kFirst].type(),
            "the start indices mix the types {} and {}", site.operands[kFirst].type(),
            start.type());
  }
}

// Elements change places along the quantized axis, or meet in a region that sees no axis.
void check_per_tensor(const Site& site) {
  for (const auto* types : {&site.operand_types, &site.result_types}) {
    for (const Type* type : *types) {
      require(!type->quantization || !type->quantization->axis,
              "does not apply to {}, which is quantized per axis", *type);
    }
  }
}

// Of the operand `from`, to the argument `to` of the op's last region.
void check_promotion(const Site& site, size_t from, size_t to) {
  if (site.op.regions.empty()) return;
  const std::vector<const Type*> arguments = site.importer.argument_types(site.op.regions.back());
  if (to >= arguments.size()) return;
  const Type& operand = *site.operand_types[from];
  const Type& argument = *arguments[to];
  const auto expressed = [](const Type& type) {
    return type.quantization ? std::optional(type.quantization->expressed) : std::nullopt;
  };
  const bool same_kind = is_integer(operand.element)
                             ? is_integer(argument.element)
                             : info(operand.element).kind == info(argument.element).kind;
  require(same_kind && bit_width(operand.element) <= bit_width(argument.element) &&
              expressed(operand) == expressed(argument) && operand.half_part == argument.half_part,
          "a region over {} cannot combine {}", argument, operand);
}

// Inputs come first, and as many initial values or updates last.
void check_paired_promotions(const Site& site) {
  const size_t count = site.operands.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    check_promotion(site, i, i);
    check_promotion(site, site.operands.size() - count + i, i);
  }
}

void check_source_promotion(const Site& site) {
  check_promotion(site, 1, 0);
  check_promotion(site, 2, 0);
}

void check_collective_promotions(const Site& site) {
  for (size_t i = 0; i < std::min(site.operands.size(), site.result_types.size()); ++i) {
    check_promotion(site, i, 0);
  }
}

void check_roots(const Site& site) {
  const bool has_roots = site.attributes.flag("has_dynamic_root");
  const int64_t count = std::ssize(site.operands) - (has_roots ? 1 : 0);
  require(count > 0 && count == std::ssize(site.result_types),
          "expected one or more operands with a result each{}", has_roots ? ", and the roots" : "");
  const Shape roots{ElementType::I32, {count}};
  require(!has_roots || site.operands.back().shape() == roots, "the roots are {}, but should be {}",
          site.operands.back().shape(), roots);
}

void check_global_ids(const Site& site) {
  if (!site.attributes.flag("use_global_device_ids")) return;
  // StableHLO's verifier lets an all_gather pass without a channel.
  const int64_t least = site.op.name == "stablehlo.all_gather" ? 0 : 1;
  require(site.attributes.integer("channel_id", 0) >= least,
          "use_global_device_ids needs a positive channel_id");
  const Attribute& groups = site.attributes.get("replica_groups");
  require(groups.kind == Kind::Struct || !groups.as_integers().empty(),
          "use_global_device_ids needs replica_groups");
}

void check_channel_type(const Site& site) {
  constexpr int64_t kUnset = 0, kBetweenDevices = 1, kToHost = 2, kFromHost = 3;
  const bool with_host = site.attributes.flag("is_host_transfer");
  const int64_t host_type = site.op.name == "stablehlo.send" ? kToHost : kFromHost;
  const int64_t type = site.attributes.integer("channel_type", kUnset);
  require(type == kUnset || type == (with_host ? host_type : kBetweenDevices),
          "the channel type {} contradicts is_host_transfer = {}", type, with_host);
}

void check_received(const Site& site) {
  for (size_t i = 0; i + 1 < site.result_types.size(); ++i) {
    require(site.result_types[i]->kind != Type::Kind::Token, "only the last result may be a token");
  }
  const auto layouts = site.attributes.array("layout");
  require(layouts.empty() || layouts.size() + 1 == site.result_types.size(),
          "layout must have one entry for each array received, not {}", layouts.size());
  for (const Attribute* layout : layouts) {
    for (const Attribute* axis : layout->as_array()) axis->as_integer();
  }
}

struct Constraint {
  std::string_view ops;
  void (*check)(const Site& site);
};

constexpr Constraint kConstraints[] = {
    {"cbrt cosine exp2 exponential exponential_minus_one log log2 log_plus_one logistic rsqrt sine "
     "sqrt tan tanh",
     check_accuracy},
    {"compare", check_compare_type},
    {"composite", check_composite_name},
    {"convolution dot dot_general dynamic_conv", check_precision},
    {"convolution reduce_window select_and_scatter", check_padding},
    {"reduce_window select_and_scatter", check_has_window},
    {"dynamic_gather gather scatter", check_ascending},
    {"dynamic_slice", check_start_indices<1>},
    {"dynamic_update_slice", check_start_indices<2>},
    {"all_gather all_reduce all_to_all collective_broadcast collective_permute collective_reduce "
     "concatenate dynamic_gather dynamic_pad dynamic_slice dynamic_update_slice gather map pad "
     "real_dynamic_slice reduce reduce_scatter reduce_window reverse scatter select_and_scatter "
     "slice sort torch_index_select",
     check_per_tensor},
    {"reduce reduce_window scatter", check_paired_promotions},
    {"select_and_scatter", check_source_promotion},
    {"collective_broadcast collective_reduce", check_roots},
    {"all_reduce collective_reduce reduce_scatter", check_collective_promotions},
    {"all_gather all_reduce collective_reduce reduce_scatter", check_global_ids},
    {"recv send", check_channel_type},
    {"infeed recv", check_received},
};

}  // namespace

void check_constraints(const Site& site) {
  static const auto table = [] {
    std::unordered_map<std::string_view, std::vector<const Constraint*>> rows;
    for (const Constraint& row : kConstraints) {
      for (std::string_view ops = row.ops; !ops.empty();) rows[next_word(ops)].push_back(&row);
    }
    return rows;
  }();
  constexpr std::string_view kDialect = "stablehlo.";
  if (!site.op.name.starts_with(kDialect)) return;
  const auto rows = table.find(site.op.name.substr(kDialect.size()));
  if (rows == table.end()) return;
  for (const Constraint* row : rows->second) row->check(site);
}

}  // namespace nybble::reader
