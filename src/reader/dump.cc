#include "reader/dump.h"

#include <algorithm>

#include "base/join.h"
#include "reader/normalize.h"

namespace nybble::reader {
namespace {

using Kind = Attribute::Kind;

// An attribute is left out if it is this value, or a list of nothing else.
constexpr std::pair<std::string_view, std::string_view> kDefaults[] = {
    {"0", "channel_id channel_type index_vector_dim padding version"},
    {"1", "base_dilations lhs_dilation rhs_dilation window_dilations window_strides"},
    {"1 : i32", "api_version"},
    {"false",
     "has_dynamic_root has_side_effect indices_are_sorted is_host_transfer is_stable lower "
     "unique_indices use_global_device_ids window_reversal"},
    {"\"\"", "backend_config infeed_config outfeed_config sym_visibility"},
    {"\"public\"", "sym_visibility"},
    {"{}",
     "arg_attrs backend_config block_scaling_config composite_attributes res_attrs "
     "sparsity_config"},
    {"DEFAULT", "precision_config"},
    {"NOTYPE", "compare_type"},
    {"#stablehlo.result_accuracy<atol = 0.0, rtol = 0.0, ulps = 0, mode = DEFAULT>",
     "result_accuracy"},
};

// Versions differ in how they store these. We print each in one way.
constexpr std::string_view kSymbols = "callee called_computations decomposition";
constexpr std::string_view kFlags = "has_dynamic_root use_global_device_ids";
constexpr std::string_view kRecords = "block_scaling_config sparsity_config lhs rhs";
constexpr std::string_view kPlainIntegers = "exponent_bits index mantissa_bits version";

bool lists(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    if (next_word(words) == word) return true;
  }
  return false;
}

class Printer {
 public:
  Printer(const Module& module, const DumpOptions& options)
      : module_(module), options_(options), names_(module.value_types.size()) {}

  std::string print() && {
    print_op(module_.root, "");
    return std::move(text_);
  }

 private:
  // Of a list of integers or any array, the text of each item.
  std::optional<std::vector<std::string>> items_of(std::string_view name,
                                                   const Attribute& value) const {
    std::vector<std::string> items;
    if (value.kind == Kind::Array) {
      for (const Attribute* item : value.items) items.push_back(value_text(name, *item));
      return items;
    }
    if (value.kind != Kind::Elements || name == "value") return std::nullopt;
    const ElementType type = value.type->element;
    if (type != ElementType::I64 && type != ElementType::Bool) return std::nullopt;
    try {
      for (const int64_t item : value.as_integers()) {
        items.push_back(type == ElementType::I64 ? std::to_string(item)
                        : item != 0              ? "true"
                                                 : "false");
      }
    } catch (const Error&) {
      return std::nullopt;
    }
    return items;
  }

  std::string value_text(std::string_view name, const Attribute& value) const {
    if (value.kind == Kind::String && lists(kSymbols, name)) {
      return to_string(Attribute{.kind = Kind::Symbol, .text = value.text});
    }
    if (value.kind == Kind::Unit && lists(kFlags, name)) return "true";
    if (value.kind == Kind::Integer && lists(kPlainIntegers, name)) {
      return std::to_string(value.integer);
    }
    if ((value.kind == Kind::Struct || value.kind == Kind::Dictionary) && lists(kRecords, name)) {
      return "{" + joined(entry_texts(value.fields)) + "}";
    }
    const bool is_matrix = value.kind == Kind::Elements && value.type->dims.size() != 1;
    const auto items = is_matrix ? std::nullopt : items_of(name, value);
    return items ? "[" + joined(*items) + "]" : to_string(value, options_.element_limit);
  }

  bool is_default(std::string_view name, const Attribute& value) const {
    if (value.kind == Kind::Type && value.type->spelling == "none") return true;
    const std::vector<std::string> items =
        items_of(name, value).value_or(std::vector{value_text(name, value)});
    return items.empty() || std::ranges::any_of(kDefaults, [&](const auto& row) {
             return lists(row.second, name) &&
                    std::ranges::count(items, row.first) == std::ssize(items);
           });
  }

  std::vector<std::string> entry_texts(const Dictionary& dictionary) const {
    std::vector<std::string> entries;
    for (const auto& [name, value] : dictionary.entries) {
      // The types of a scan's body imply its segments, which not every form has.
      if (is_default(name, *value) || name.ends_with("SegmentSizes")) continue;
      entries.push_back(to_string(Attribute{.kind = Kind::Keyword, .text = name}) + " = " +
                        value_text(name, *value));
    }
    std::ranges::sort(entries);
    return entries;
  }

  std::string attributes_text(const Operation& op) const {
    std::vector<std::string> entries = entry_texts(op.attributes);
    if (op.name == "stablehlo.sort") std::erase(entries, "dimension = -1");
    return entries.empty() ? "" : " {" + joined(entries) + "}";
  }

  template <class Describe>
  static std::string list_text(const std::vector<ValueId>& values, Describe describe) {
    std::vector<std::string> items(values.size());
    std::ranges::transform(values, items.begin(), describe);
    return joined(items);
  }

  std::string define(ValueId value) { return fmt::format("%{}", names_[value] = next_name_++); }
  std::string type_text(ValueId value) const { return to_string(*module_.value_types[value]); }

  void print_block(const Block& block, const std::string& indent) {
    text_ += "{\n";
    const std::string arguments =
        list_text(block.arguments, [&](ValueId id) { return define(id) + ": " + type_text(id); });
    if (!arguments.empty()) text_ += fmt::format("{}^bb0({}):\n", indent, arguments);
    for (const Operation& op : block.operations) print_op(op, indent + "  ");
    text_ += indent + "}";
  }

  void print_op(const Operation& op, const std::string& indent) {
    if (op.name == "func.func") next_name_ = 0;
    const std::string results = list_text(op.results, [&](ValueId id) { return define(id); });
    text_ += fmt::format(
        "{}{}{}{}({})", indent, results, results.empty() ? "" : " = ", quoted(op.name),
        list_text(op.operands, [&](ValueId id) { return fmt::format("%{}", names_[id]); }));
    // As properties, the attributes of an op come before its regions.
    const std::string attributes = attributes_text(op);
    text_ +=
        op.regions.empty() || attributes.empty() ? attributes : " <" + attributes.substr(1) + ">";
    for (const Block& block : op.regions) {
      text_ += &block == op.regions.data() ? " (" : ", ";
      print_block(block, indent);
    }
    const auto type = [&](ValueId id) { return type_text(id); };
    const std::string result_types = list_text(op.results, type);
    text_ +=
        fmt::format("{} : ({}) -> {}", op.regions.empty() ? "" : ")", list_text(op.operands, type),
                    op.results.size() == 1 ? result_types : "(" + result_types + ")");
    if (options_.locations && op.location) text_ += fmt::format(" loc({})", quoted(*op.location));
    text_ += '\n';
  }

  const Module& module_;
  const DumpOptions& options_;
  std::vector<int> names_;
  int next_name_ = 0;
  std::string text_;
};

}  // namespace

std::string dump(const Module& module, const DumpOptions& options) {
  return Printer(module, options).print();
}

}  // namespace nybble::reader
