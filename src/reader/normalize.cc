#include "reader/normalize.h"

#include <algorithm>
#include <utility>

namespace nybble::reader {
namespace {

// The ops that VHLO has a second version of. Each adds attributes or operands to the first.
constexpr std::string_view kSecondVersions[] = {"all_gather",
                                                "all_reduce",
                                                "all_to_all",
                                                "cbrt",
                                                "composite",
                                                "collective_broadcast",
                                                "cosine",
                                                "custom_call",
                                                "dot_general",
                                                "dynamic_conv",
                                                "exponential",
                                                "exponential_minus_one",
                                                "dynamic_gather",
                                                "gather",
                                                "log",
                                                "log_plus_one",
                                                "logistic",
                                                "recv",
                                                "rsqrt",
                                                "scatter",
                                                "send",
                                                "sine",
                                                "sqrt",
                                                "tan",
                                                "tanh"};

constexpr std::pair<std::string_view, std::string_view> kRenamed[] = {
    {"module", "builtin.module"},
    {"unrealized_conversion_cast", "builtin.unrealized_conversion_cast"},
    {"func", "func.func"},
    {"stablehlo.func", "func.func"},
    {"call", "func.call"},
    {"stablehlo.call", "func.call"},
    {"func.return", "return"},
    {"stablehlo.return", "return"},
    {"sdy.return", "return"},
    {"stablehlo.erf", "chlo.erf"},
    {"stablehlo.topk", "chlo.top_k"},
    {"stablehlo.ragged_dot", "chlo.ragged_dot"},
};

constexpr std::string_view kFlattened[] = {"algorithm",
                                           "channel_handle",
                                           "dimension_numbers",
                                           "dot_dimension_numbers",
                                           "ragged_dot_dimension_numbers",
                                           "scatter_dimension_numbers"};

// The name without its dialect and version, if it is one of StableHLO's under another prefix.
std::string_view stablehlo_stem(std::string_view name) {
  if (name.starts_with("mhlo.")) return name.substr(5);
  if (!name.starts_with("vhlo.") || name.size() < 9) return {};
  const std::string_view stem = name.substr(5, name.size() - 8);
  const bool known = name.ends_with("_v1") ||
                     (name.ends_with("_v2") && std::ranges::count(kSecondVersions, stem) > 0) ||
                     name == "vhlo.dot_general_v3";
  return known ? stem : std::string_view();
}

}  // namespace

std::string_view normalize_name(std::string_view name, Module& module) {
  if (const std::string_view stem = stablehlo_stem(name); !stem.empty()) {
    name = module.keep("stablehlo." + std::string(stem));
  }
  for (const auto& [from, to] : kRenamed) {
    if (name == from) return to;
  }
  return name;
}

void normalize_attributes(Operation& op) {
  const auto is_flattened = [](const NamedAttribute& entry) {
    const Attribute::Kind kind = entry.value->kind;
    return (kind == Attribute::Kind::Struct || kind == Attribute::Kind::Unreadable) &&
           std::ranges::count(kFlattened, entry.name) > 0;
  };
  std::vector<NamedAttribute> fields;
  for (const NamedAttribute& entry : op.attributes.entries) {
    if (!is_flattened(entry)) continue;
    if (entry.value->kind == Attribute::Kind::Unreadable) {
      fields.push_back({kUnknownProperties, entry.value});
    }
    for (NamedAttribute field : entry.value->fields.entries) {
      if (field.name == "handle") field.name = "channel_id";
      if (field.name == "type") field.name = "channel_type";
      fields.push_back(field);
    }
  }
  std::erase_if(op.attributes.entries, is_flattened);
  op.attributes.entries.insert(op.attributes.entries.end(), fields.begin(), fields.end());
}

std::string_view next_word(std::string_view& words) {
  const size_t end = std::min(words.find(' '), words.size());
  const std::string_view word = words.substr(0, end);
  words.remove_prefix(std::min(end + 1, words.size()));
  return word;
}

}  // namespace nybble::reader
