#include "reader/text/op_parser.h"

#include <algorithm>

#include "reader/normalize.h"
#include "reader/text/text.h"

namespace nybble::reader::text {
namespace {

bool same_type(const Type* a, const Type* b) {
  return a->kind == b->kind && a->element == b->element && a->dims == b->dims &&
         std::ranges::equal(a->members, b->members, same_type);
}

// Names what users pass by mistake.
void refuse_other_formats(std::string_view source) {
  require(!source.starts_with("\xff\xfe") && !source.starts_with("\xfe\xff"),
          "the program is saved as UTF-16; save it as UTF-8");
  if (source.starts_with("HloModule")) {
    unimplemented("the program is XLA's HLO text; only StableHLO is read");
  }
  require(source.substr(0, 4096).find('\0') == std::string_view::npos,
          "the program is neither MLIR text nor MLIR bytecode");
}

}  // namespace

OpParser::OpParser(std::string_view source, int first_line, Module& module)
    : in(source, first_line), module(module), attributes(in, module), source_(source), scopes_(1) {}

void OpParser::file() {
  Block top;
  try {
    // Resources come last in a file, but are needed first.
    if (const size_t resources = source_.rfind("\n{-#"); resources != std::string_view::npos) {
      in.seek(resources);
      attributes.resources();
      in.seek(0);
    }
    while (!in.at_end()) {
      if (in.peek() == '#' || in.peek() == '!') {
        attributes.alias_definition();
      } else if (in.sees("{-#")) {
        in.skip_brackets();
      } else {
        top.operations.push_back(operation());
      }
    }
  } catch (const SyntaxError&) {
    throw;
  } catch (const Error& error) {
    in.fail(error.what());
  }
  module.set_top_level(std::move(top));
}

std::string_view OpParser::value_name() {
  in.expect("%");
  return in.suffix_name();
}

ValueId OpParser::use() {
  const size_t start = in.position();
  const std::string_view name = value_name();
  const size_t index = in.adjacent() == '#' && in.accept("#") ? in.dimension() : 0;
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    const auto found = scopes_[depth].find(name);
    if (found == scopes_[depth].end()) continue;
    const auto [first, count] = found->second;
    if (index >= count) in.fail_at(start, fmt::format("%{} has only {} results", name, count));
    return first + static_cast<ValueId>(index);
  }
  in.fail_at(start, fmt::format("%{} is not defined", name));
}

void OpParser::define(std::string_view name, Range range) {
  if (scopes_.back().emplace(name, range).second) return;
  in.fail_at(name.data() - source_.data() - 1, fmt::format("%{} is defined twice", name));
}

void OpParser::operands_in_parentheses(Draft& draft) {
  in.list("(", ")", [&] { draft.op.operands.push_back(use()); });
}

Argument OpParser::argument() {
  const std::string_view name = value_name();
  in.expect(":");
  return {name, attributes.type()};
}

std::vector<Argument> OpParser::arguments() {
  std::vector<Argument> list;
  in.list("(", ")", [&] {
    list.push_back(argument());
    attributes.skip_location();
  });
  return list;
}

Block OpParser::region(const std::vector<Argument>& given) {
  require(scopes_.size() <= kMaxDepth, "regions nest more than {} deep", kMaxDepth);
  in.expect("{");
  std::vector<Argument> named = given;
  if (in.accept("^")) {
    in.suffix_name();
    if (in.peek() == '(') named = arguments();
    in.expect(":");
  }
  scopes_.emplace_back();
  Block block;
  for (const auto& [name, type] : named) {
    block.arguments.push_back(module.add_value(type));
    define(name, {block.arguments.back(), 1});
  }
  while (!in.accept("}")) {
    if (in.peek() == '^') in.fail("a region has a second block, but StableHLO allows one");
    block.operations.push_back(operation());
  }
  scopes_.pop_back();
  return block;
}

void OpParser::optional_regions(Draft& draft) {
  if (in.peek() == '(') in.list("(", ")", [&] { draft.op.regions.push_back(region()); });
}

void OpParser::optional_dictionary(Draft& draft) {
  if (in.peek() != '{') return;
  for (const auto& [name, value] : attributes.entries("{", "}").entries) {
    draft.op.attributes.add(name, value);
  }
}

void OpParser::optional_properties(Draft& draft) {
  if (!in.accept("<")) return;
  optional_dictionary(draft);
  in.expect(">");
}

void OpParser::optional_keyword_dictionary(Draft& draft) {
  if (in.accept_word("attributes")) optional_dictionary(draft);
}

void OpParser::check_operand_types(const Draft& draft, const std::vector<const Type*>& types,
                                   size_t at) {
  const std::vector<ValueId>& operands = draft.op.operands;
  if (types.size() != operands.size()) {
    in.fail_at(at, fmt::format("{} types for {} operands", types.size(), operands.size()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const Type* actual = module.value_types[operands[i]];
    if (same_type(actual, types[i])) continue;
    in.fail_at(at, fmt::format("operand {} is {}, but is used as {}", i, *actual, *types[i]));
  }
}

void OpParser::signature(Draft& draft) {
  in.expect(":");
  const size_t start = in.position();
  std::vector<const Type*> types;
  if (in.peek() == '(') {
    types = attributes.type_list("(", ")");
  } else {
    do {
      types.push_back(attributes.type());
    } while (in.accept(","));
  }
  if (in.accept("->") || in.accept_word("to")) {
    check_operand_types(draft, types, start);
    draft.result_types = attributes.result_types();
  } else if (draft.op.name == "return") {
    check_operand_types(draft, types, start);
  } else {
    // The types of results come last. One that has no name is still there.
    const size_t count =
        std::max<size_t>(draft.named_results, draft.op.name.starts_with("stablehlo."));
    draft.result_types.assign(types.end() - std::min(count, types.size()), types.end());
  }
}

void OpParser::generic_form(Draft& draft) {
  operands_in_parentheses(draft);
  optional_properties(draft);
  optional_regions(draft);
  optional_dictionary(draft);
  signature(draft);
}

Operation OpParser::operation() {
  Draft draft;
  std::vector<std::pair<std::string_view, size_t>> names;
  if (in.peek() == '%') {
    in.list("", "=", [&] {
      const std::string_view name = value_name();
      names.emplace_back(name, in.accept(":") ? std::min<int64_t>(in.dimension(), INT32_MAX) : 1);
      draft.named_results += names.back().second;
    });
  }
  const size_t start = in.position();
  const bool is_generic = in.peek() == '"';
  if (!is_generic && in.peek_identifier().empty()) in.expected("an op");
  draft.op.name = normalize_name(attributes.name(), module);
  draft.op.location = std::make_shared<const std::string>(in.describe(start));
  if (is_generic) {
    generic_form(draft);
  } else {
    parse_pretty_form(*this, draft);
  }
  attributes.skip_location();
  normalize_attributes(draft.op);

  if (!names.empty() && draft.named_results != draft.result_types.size()) {
    in.fail_at(start, fmt::format("the op has {} results, but {} are named",
                                  draft.result_types.size(), draft.named_results));
  }
  auto next = static_cast<ValueId>(module.value_types.size());
  for (const Type* type : draft.result_types) draft.op.results.push_back(module.add_value(type));
  for (const auto& [name, count] : names) {
    define(name, {next, count});
    next += static_cast<ValueId>(count);
  }
  return std::move(draft.op);
}

void read(std::string_view source, int first_line, Module& module) {
  if (source.starts_with("\xef\xbb\xbf")) source.remove_prefix(3);
  refuse_other_formats(source);
  OpParser(source, first_line, module).file();
}

const Attribute* read_attribute(std::string_view source, Module& module) {
  Scanner in(source, 1);
  return AttributeParser(in, module).attribute();
}

const Type* read_type(std::string_view source, Module& module) {
  Scanner in(source, 1);
  return AttributeParser(in, module).type();
}

}  // namespace nybble::reader::text
