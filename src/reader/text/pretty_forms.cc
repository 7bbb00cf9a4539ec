// The syntax that each op has when its name is not in quotes.
#include <algorithm>

#include "reader/normalize.h"
#include "reader/text/op_parser.h"
#include "reader/text/shardy.h"

namespace nybble::reader::text {
namespace {

using Kind = Attribute::Kind;

// The attribute that a keyword stands for, by a list such as "low=edge_padding_low high=...".
std::string_view attribute_name(std::string_view keyword, std::string_view renames) {
  while (!renames.empty()) {
    const std::string_view rename = next_word(renames);
    const size_t equals = rename.find('=');
    if (rename.substr(0, equals) == keyword) return rename.substr(equals + 1);
  }
  return keyword;
}

// `keyword = value`, or a value alone, which is called "value" the first time and "next" after.
void clause(OpParser& p, Draft& draft, std::string_view renames) {
  Dictionary& attributes = draft.op.attributes;
  const size_t start = p.in.position();
  std::string_view keyword = p.in.peek_identifier();
  if (keyword.empty() || !(p.in.accept(keyword) && p.in.accept("="))) {
    p.in.seek(start);
    keyword = attributes.find(attribute_name("value", renames)) == nullptr ? "value" : "next";
  }
  const std::string_view name = attribute_name(keyword, renames);
  if (keyword == "batching_dims" || keyword == "contracting_dims") {
    attributes.add(p.module.keep("lhs_" + std::string(name)), p.attributes.attribute());
    p.in.expect("x");
    attributes.add(p.module.keep("rhs_" + std::string(name)), p.attributes.attribute());
  } else if (keyword == "format") {
    p.in.expect("e");
    attributes.add("exponent_bits", p.module.integer(p.in.dimension()));
    p.in.expect("m");
    attributes.add("mantissa_bits", p.module.integer(p.in.dimension()));
  } else if (keyword == "dim_numbers") {
    attributes.add("dimension_numbers", p.attributes.convolution_dimensions());
  } else if (keyword == "window") {
    for (const auto& [key, value] : p.attributes.entries("{", "}").entries) {
      const std::string_view attribute = attribute_name(key, renames);
      if (attribute == key) p.in.fail_at(start, fmt::format("a window has no {}", key));
      attributes.add(attribute, value);
    }
  } else {
    attributes.add(name, p.attributes.bare_attribute());
  }
}

void item(OpParser& p, Draft& draft, std::string_view renames) {
  if (p.in.peek() == '%') {
    draft.op.operands.push_back(p.use());
  } else if (draft.op.name == "stablehlo.dot_general" && p.in.peek() == '[') {
    p.in.list("[", "]", [&] { draft.op.operands.push_back(p.use()); });
  } else {
    clause(p, draft, renames);
  }
}

void ending(OpParser& p, Draft& draft) {
  p.optional_dictionary(draft);
  if (p.in.peek() == ':') p.signature(draft);
}

// Most ops: operands and clauses between commas, then a dictionary, then types.
void usual_form(OpParser& p, Draft& draft, std::string_view renames) {
  if (p.in.peek() == '(') p.in.list("(", ")", [&] { item(p, draft, renames); });
  const bool has_items = std::string_view(":{}").find(p.in.peek()) == std::string_view::npos;
  if (has_items && !p.in.sees_word("loc")) {
    do {
      // An empty list of operands leaves two commas in a row.
      if (p.in.peek() != ',') item(p, draft, renames);
    } while (p.in.accept(","));
  }
  ending(p, draft);
}

void module_form(OpParser& p, Draft& draft) {
  if (p.in.peek() == '@') {
    draft.op.attributes.add("sym_name", p.module.text(Kind::String, p.attributes.symbol()));
  }
  p.optional_keyword_dictionary(draft);
  draft.op.regions.push_back(p.region());
}

void function_form(OpParser& p, Draft& draft) {
  Dictionary& attributes = draft.op.attributes;
  if (p.in.peek() != '@') {
    attributes.add("sym_visibility", p.module.text(Kind::String, p.in.identifier()));
  }
  attributes.add("sym_name", p.module.text(Kind::String, p.attributes.symbol()));
  std::vector<Argument> arguments;
  const auto ports = [&](std::string_view name) {
    std::vector<const Type*> types;
    std::vector<const Attribute*> dictionaries;
    p.in.list("(", ")", [&] {
      const bool named = p.in.peek() == '%';
      types.push_back(named ? arguments.emplace_back(p.argument()).type : p.attributes.type());
      dictionaries.push_back(p.in.peek() == '{' ? p.attributes.attribute()
                                                : p.module.dictionary({}));
      p.attributes.skip_location();
    });
    attributes.add(name, p.module.array(std::move(dictionaries)));
    return types;
  };
  std::vector<const Type*> inputs = ports("arg_attrs");
  std::vector<const Type*> results;
  if (p.in.accept("->")) {
    results = p.in.peek() == '(' ? ports("res_attrs") : p.attributes.result_types();
  }
  const Type* type =
      p.module.add(Type::group(Type::Kind::Function, std::move(inputs), std::move(results)));
  attributes.add("function_type", p.module.type_attribute(type));
  p.optional_keyword_dictionary(draft);
  draft.op.regions.push_back(p.in.peek() == '{' ? p.region(arguments) : Block{});
}

void call_form(OpParser& p, Draft& draft) {
  draft.op.attributes.add(draft.op.name == "func.call" ? "callee" : "call_target_name",
                          p.module.text(Kind::String, p.attributes.symbol()));
  p.operands_in_parentheses(draft);
  ending(p, draft);
}

void composite_form(OpParser& p, Draft& draft) {
  draft.op.attributes.add("name", p.module.text(Kind::String, p.attributes.name()));
  for (bool more = p.in.peek() == '%'; more; more = p.in.accept(",")) {
    draft.op.operands.push_back(p.use());
  }
  p.optional_regions(draft);
  ending(p, draft);
}

void constant_form(OpParser& p, Draft& draft) {
  p.optional_dictionary(draft);
  if (p.in.accept("(")) {
    p.in.expect(")");
    p.optional_properties(draft);
    return ending(p, draft);
  }
  const Attribute* value = p.attributes.attribute();
  draft.op.attributes.add("value", value);
  if (value->type == nullptr) p.in.fail("expected a constant with its type");
  draft.result_types = {value->type};
}

void slice_form(OpParser& p, Draft& draft) {
  draft.op.operands.push_back(p.use());
  Dims starts;
  Dims limits;
  Dims strides;
  p.in.list("[", "]", [&] {
    starts.push_back(p.in.integer());
    p.in.expect(":");
    limits.push_back(p.in.integer());
    strides.push_back(p.in.accept(":") ? p.in.integer() : 1);
  });
  draft.op.attributes.add("start_indices", p.module.integers(starts));
  draft.op.attributes.add("limit_indices", p.module.integers(limits));
  draft.op.attributes.add("strides", p.module.integers(strides));
  ending(p, draft);
}

void tuple_element_form(OpParser& p, Draft& draft) {
  draft.op.operands.push_back(p.use());
  p.in.expect("[");
  draft.op.attributes.add("index", p.attributes.bare_attribute());
  p.in.expect("]");
  ending(p, draft);
}

void dictionary_first_form(OpParser& p, Draft& draft) {
  p.optional_dictionary(draft);
  usual_form(p, draft, "");
}

void barrier_form(OpParser& p, Draft& draft) {
  dictionary_first_form(p, draft);
  draft.result_types.clear();
  for (const ValueId id : draft.op.operands) draft.result_types.push_back(p.module.value_types[id]);
}

void while_form(OpParser& p, Draft& draft) {
  std::vector<Argument> carried;
  p.in.list("(", ")", [&] {
    carried.push_back({p.value_name(), nullptr});
    p.in.expect("=");
    draft.op.operands.push_back(p.use());
  });
  for (Argument& argument : carried) {
    p.in.expect(&argument == carried.data() ? ":" : ",");
    argument.type = draft.result_types.emplace_back(p.attributes.type());
  }
  p.optional_keyword_dictionary(draft);
  for (const std::string_view keyword : {"cond", "do"}) {
    p.in.expect_word(keyword);
    draft.op.regions.push_back(p.region(carried));
  }
}

// The region that `applies stablehlo.add` stands for.
Block applied_op(Module& module, const Operation& reduce, std::string_view name) {
  const Type* scalar = module.value_types[reduce.operands.back()];
  Block block{{module.add_value(scalar), module.add_value(scalar)}};
  const ValueId result = module.add_value(scalar);
  block.operations.push_back({name, block.arguments, {result}, {}, {}, reduce.location});
  block.operations.push_back({"return", {result}});
  return block;
}

void reduce_form(OpParser& p, Draft& draft) {
  std::vector<ValueId> initial;
  do {
    p.in.expect("(");
    draft.op.operands.push_back(p.use());
    p.in.expect_word("init");
    p.in.expect(":");
    initial.push_back(p.use());
    p.in.expect(")");
  } while (p.in.accept(","));
  draft.op.operands.insert(draft.op.operands.end(), initial.begin(), initial.end());
  if (p.in.accept_word("applies")) {
    const std::string_view name = normalize_name(p.in.identifier(), p.module);
    draft.op.regions.push_back(applied_op(p.module, draft.op, name));
  }
  p.in.expect_word("across");
  clause(p, draft, "");
  ending(p, draft);
  if (!draft.op.regions.empty()) return;
  // The arguments are written in pairs, but the block has all the firsts and then all the seconds.
  p.in.expect_word("reducer");
  std::vector<Argument> arguments(2 * initial.size());
  for (size_t i = 0; i < initial.size(); ++i) {
    const std::vector<Argument> pair = p.arguments();
    if (pair.size() != 2) p.in.fail("expected a pair of arguments for each input");
    arguments[i] = pair[0];
    arguments[initial.size() + i] = pair[1];
  }
  draft.op.regions.push_back(p.region(arguments));
}

void scan_form(OpParser& p, Draft& draft) {
  p.operands_in_parentheses(draft);
  const int64_t inputs = std::ssize(draft.op.operands);
  p.in.expect_word("inits");
  p.operands_in_parentheses(draft);
  draft.op.attributes.add("operandSegmentSizes",
                          p.module.integers({inputs, std::ssize(draft.op.operands) - inputs}));
  clause(p, draft, "");
  p.optional_keyword_dictionary(draft);
  draft.op.regions.push_back(p.region());
  ending(p, draft);
}

void mesh_form(OpParser& p, Draft& draft) {
  draft.op.attributes.add("sym_name", p.module.text(Kind::String, p.attributes.symbol()));
  p.in.expect("=");
  draft.op.attributes.add("mesh", ShardyParser(p.in, p.attributes, p.module).mesh());
  p.optional_dictionary(draft);
}

// Shardy's ops put no commas between their parts. `axes` names a list of axes before the operand.
void shardy_form(OpParser& p, Draft& draft, std::string_view axes) {
  ShardyParser shardy(p.in, p.attributes, p.module);
  Dictionary& attributes = draft.op.attributes;
  if (p.in.accept("<")) {
    attributes.add("name", p.attributes.attribute());
    p.in.expect(">");
  }
  if (p.in.peek() == '{') attributes.add(axes, shardy.axes());
  if (p.in.peek() == '[') attributes.add(axes, shardy.axes_by_dimension());
  const bool has_body = p.in.peek() == '(';
  if (has_body) {
    p.operands_in_parentheses(draft);
  } else {
    draft.op.operands.push_back(p.use());
  }
  if (p.in.peek() == '<') attributes.add("sharding", shardy.sharding());
  while (!p.in.peek_identifier().empty()) {
    const std::string_view name = p.in.identifier();
    p.in.expect("=");
    const char next = p.in.peek();
    attributes.add(name, next == '['   ? shardy.shardings()
                         : next == '<' ? shardy.sharding()
                         : next == '{' ? shardy.names()
                                       : p.attributes.bare_attribute());
  }
  if (has_body) draft.op.regions.push_back(p.region(p.arguments()));
  ending(p, draft);
}

struct OwnForm {
  std::string_view op;
  void (*parse)(OpParser& parser, Draft& draft);
};

constexpr OwnForm kOwnForms[] = {
    {"arith.constant", constant_form},
    {"builtin.module", module_form},
    {"chlo.constant", constant_form},
    {"chlo.scan", scan_form},
    {"func.call", call_form},
    {"func.func", function_form},
    {"return", dictionary_first_form},
    {"sdy.constant", constant_form},
    {"sdy.mesh", mesh_form},
    {"stablehlo.composite", composite_form},
    {"stablehlo.constant", constant_form},
    {"stablehlo.custom_call", call_form},
    {"stablehlo.get_tuple_element", tuple_element_form},
    {"stablehlo.optimization_barrier", barrier_form},
    {"stablehlo.reduce", reduce_form},
    {"stablehlo.slice", slice_form},
    {"stablehlo.while", while_form},
};

// Where the keywords of an op's syntax are not the names of its attributes.
constexpr std::pair<std::string_view, std::string_view> kKeywords[] = {
    {"sdy.all_gather", "gathering_axes"},
    {"sdy.all_reduce", "reduction_axes"},
    {"sdy.all_slice", "slicing_axes"},
    {"sdy.all_to_all", "params"},
    {"sdy.reduce_scatter", "reduce_scatter_axes"},
    {"sdy.replicated_to_unreduced", "axes"},
    {"sdy.sharded_to_unreduced", "axes"},
    {"stablehlo.broadcast", "sizes=broadcast_sizes"},
    {"stablehlo.broadcast_in_dim", "dims=broadcast_dimensions"},
    {"stablehlo.compare", "value=comparison_direction next=compare_type"},
    {"stablehlo.concatenate", "dim=dimension"},
    {"stablehlo.convolution",
     "stride=window_strides pad=padding lhs_dilate=lhs_dilation rhs_dilate=rhs_dilation "
     "reverse=window_reversal"},
    {"stablehlo.dot", "precision=precision_config"},
    {"stablehlo.dot_general",
     "batching_dims=batching_dimensions contracting_dims=contracting_dimensions "
     "precision=precision_config"},
    {"stablehlo.dynamic_broadcast_in_dim", "dims=broadcast_dimensions"},
    {"stablehlo.dynamic_iota", "dim=iota_dimension"},
    {"stablehlo.dynamic_slice", "sizes=slice_sizes"},
    {"stablehlo.einsum", "config=einsum_config"},
    {"stablehlo.fft", "type=fft_type length=fft_length"},
    {"stablehlo.get_dimension_size", "dim=dimension"},
    {"stablehlo.iota", "dim=iota_dimension"},
    {"stablehlo.pad", "low=edge_padding_low high=edge_padding_high interior=interior_padding"},
    {"stablehlo.reverse", "dims=dimensions"},
    {"stablehlo.rng", "distribution=rng_distribution"},
    {"stablehlo.rng_bit_generator", "algorithm=rng_algorithm"},
    {"stablehlo.set_dimension_size", "dim=dimension"},
    {"stablehlo.transpose", "dims=permutation"},
    {"stablehlo.unary_einsum", "config=einsum_config"},
};

}  // namespace

void parse_pretty_form(OpParser& parser, Draft& draft) {
  const std::string_view name = draft.op.name;
  if (const auto* own = std::ranges::find(kOwnForms, name, &OwnForm::op);
      own != std::end(kOwnForms)) {
    return own->parse(parser, draft);
  }
  if (name.find('.') == std::string_view::npos) {
    invalid("expected an op, but found {}", quoted(name));
  }
  std::string_view keywords;
  for (const auto& [op, renames] : kKeywords) {
    if (op == name) keywords = renames;
  }
  (name.starts_with("sdy.") ? shardy_form : usual_form)(parser, draft, keywords);
}

}  // namespace nybble::reader::text
