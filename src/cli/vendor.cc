// The plugin is loaded only in child processes, which report in JSON.
#include "cli/vendor.h"

#include <nlohmann/json.hpp>

#include "abi/values.h"
#include "base/os/isolation.h"
#include "probe/conventions.h"
#include "probe/jax_releases.h"

namespace nybble::cli {
namespace {

using Json = nlohmann::ordered_json;

// A plugin's strings need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

// With control characters escaped, so that a plugin cannot write to the terminal through us.
std::string printable(const Json& value) {
  if (!value.is_string()) return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  const std::string quoted = fmt::format("{:?}", value.get<std::string>());
  return quoted.substr(1, quoted.size() - 2);
}

Outcome with_plugin(const PluginOptions& options,
                    FunctionRef<Json(const abi::Library& plugin)> scenario) {
  return run_isolated(
      [&] {
        const abi::GetApi get_api = abi::open_library(options.library);
        note_step("GetPjrtApi");
        return dump(scenario(abi::Library(get_api())));
      },
      options.timeout);
}

template <class Scenario>
Outcome try_plugin(const PluginOptions& options, const Scenario& scenario) {
  return with_plugin(options, [&](const abi::Library& plugin) {
    scenario(plugin);
    return Json();
  });
}

Json read_table(const abi::Library& plugin) {
  Json table = {{"api_version", fmt::format("0.{}", plugin.minor())},
                {"table_size", plugin.struct_size()},
                {"extensions", Json::array()},
                {"missing_functions", Json::array()},
                {"newer_functions", Json::array()},
                {"unknown_functions", plugin.later_functions().size()}};
  note_step("its chain of extensions");
  for (const abi::ExtensionNode& node : plugin.extensions()) {
    const abi::Extension* known = abi::find_extension(node.type);
    table["extensions"].push_back({{"type", node.type},
                                   {"name", known != nullptr ? known->name : "unknown"},
                                   {"struct_size", node.struct_size}});
  }
  const probe::Host host(plugin);
  for (size_t slot = 0; slot < abi::kNewestSlots; ++slot) {
    const auto function = abi::Struct(slot);
    if (plugin.has(function)) continue;
    table[host.expects(function) ? "missing_functions" : "newer_functions"].push_back(
        abi::info(function).name);
  }
  return table;
}

Json value_of(const PJRT_NamedValue& value) {
  if (value.type == PJRT_NamedValue_kInt64) return value.int64_value;
  if (value.type == PJRT_NamedValue_kFloat) return value.float_value;
  if (value.type == PJRT_NamedValue_kBool) return value.bool_value;
  if (value.type != PJRT_NamedValue_kInt64List) return abi::value_text(value);
  return Dims(value.int64_array_value, value.int64_array_value + value.value_size);
}

Json read_attributes(const abi::Library& plugin) {
  const auto found = probe::Host(plugin).call(PJRT_Plugin_Attributes_Args{});
  Json attributes = Json::object();
  for (const auto& value : abi::copy_array(found.attributes, found.num_attributes, "attributes")) {
    attributes[std::string(abi::name_of(value))] = value_of(value);
  }
  return attributes;
}

void print_list(std::string_view title, const Json& names) {
  fmt::print("{}: {}\n", title, names.empty() ? "none" : std::to_string(names.size()));
  for (const Json& name : names) fmt::print("  {}\n", printable(name));
}

void print_inspection(const Json& report) {
  fmt::print("{}\n", printable(report["library"]));
  if (report.contains("api_version")) {
    fmt::print("PJRT API {}, with a table of {} bytes\n", printable(report["api_version"]),
               printable(report["table_size"]));
    Json lines = Json::array();
    for (const auto& item : report["attributes"].items()) {
      lines.push_back(item.key() + " = " + printable(item.value()));
    }
    print_list("Attributes", lines);
    lines.clear();
    for (const Json& extension : report["extensions"]) {
      lines.push_back(
          fmt::format("{} (type {})", printable(extension["name"]), printable(extension["type"])));
    }
    print_list("Extensions", lines);
    print_list("Missing functions of its own version", report["missing_functions"]);
    print_list(fmt::format("Missing functions of later versions, up to 0.{}", PJRT_API_MINOR),
               report["newer_functions"]);
    if (report["unknown_functions"] != 0) {
      fmt::print("Functions newer than Nybble knows: {}\n", printable(report["unknown_functions"]));
    }
  }
  for (const Json& finding : report["findings"]) fmt::print("Finding: {}\n", printable(finding));
}

Json verdict(std::string_view name, std::string_view rule, const Outcome& outcome) {
  constexpr const char* kStatus[] = {"pass", "fail", "crash"};
  return {{"name", name},
          {"status", kStatus[outcome.kind]},
          {"rule", rule},
          {"detail", outcome.kind == Outcome::Returned ? "" : outcome.text}};
}

Json judge_releases(const PluginOptions& options, bool has_client) {
  Json rows = Json::array();
  for (const probe::JaxReleases& releases : probe::jax_releases()) {
    const Outcome outcome = try_plugin(options, [&](const abi::Library& plugin) {
      releases.require_loads(plugin);
      if (has_client) releases.require_works(plugin);
    });
    const bool loads = outcome.kind == Outcome::Returned;
    rows.push_back({{"first", releases.first},
                    {"last", releases.last},
                    {"pjrt", releases.pjrt},
                    {"loads", loads},
                    {"reason", !loads       ? outcome.text
                               : has_client ? ""
                                            : "going by its version alone"}});
  }
  return rows;
}

void print_check(const Json& report) {
  fmt::print("{}\n\n", printable(report["library"]));
  for (const Json& row : report["checks"]) {
    fmt::print("{:5}  {:20} {}\n", printable(row["status"]), printable(row["name"]),
               printable(row["rule"]));
    const std::string detail = row["detail"];
    if (!detail.empty()) fmt::print("{:28}{}\n", "", printable(detail));
  }
  const Json& rows = report["jax"];
  if (!rows.empty()) fmt::print("\nJAX releases\n");
  for (size_t first = 0, last = 0; first < rows.size(); first = ++last) {
    while (last + 1 < rows.size() && rows[last + 1]["reason"] == rows[first]["reason"]) ++last;
    std::string range = printable(rows[first]["first"]);
    if (rows[last]["last"] != range) range += " to " + printable(rows[last]["last"]);
    const std::string reason = printable(rows[first]["reason"]);
    fmt::print("{:5}  {:20} {}\n", rows[first]["loads"] == true ? "yes" : "no", range, reason);
  }
}

// A library that cannot be opened is the user's mistake. One that crashes is a finding.
Outcome load(const PluginOptions& options) {
  Outcome table = with_plugin(options, read_table);
  if (table.kind == Outcome::Threw) invalid("{}", printable(table.text));
  return table;
}

}  // namespace

int inspect_plugin(const PluginOptions& options) {
  Json report = {{"library", options.library}};
  Json findings = Json::array();
  const Outcome table = load(options);
  if (table.kind == Outcome::Returned) {
    report.update(Json::parse(table.text));
    const Outcome attributes = with_plugin(options, read_attributes);
    const bool answered = attributes.kind == Outcome::Returned;
    report["attributes"] = answered ? Json::parse(attributes.text) : Json::object();
    if (!answered) findings.push_back(attributes.text);
  } else {
    findings.push_back(table.text);
  }
  report["findings"] = findings;
  options.json ? fmt::print("{}\n", dump(report)) : print_inspection(report);
  return table.kind == Outcome::Returned ? 0 : 1;
}

int check_plugin(const PluginOptions& options) {
  Json checks = Json::array();
  Json releases = Json::array();
  const Outcome table = load(options);
  checks.push_back(verdict("loads", "It gives a function table.", table));
  if (table.kind == Outcome::Returned) {
    const Outcome client = try_plugin(options, probe::create_client);
    const bool has_client = client.kind == Outcome::Returned;
    checks.push_back(verdict("creates_a_client", "It creates a client on this machine.", client));
    for (const probe::Convention& convention : probe::conventions()) {
      const bool skipped = convention.needs_client && !has_client;
      checks.push_back(verdict(convention.name, convention.rule,
                               skipped ? Outcome() : try_plugin(options, convention.check)));
      if (skipped) checks.back()["status"] = "skip";
    }
    releases = judge_releases(options, has_client);
  }
  const bool passed = std::all_of(checks.begin(), checks.end(),
                                  [](const Json& row) { return row["status"] == "pass"; });
  const Json report = {
      {"library", options.library}, {"passed", passed}, {"checks", checks}, {"jax", releases}};
  options.json ? fmt::print("{}\n", dump(report)) : print_check(report);
  return passed ? 0 : 1;
}

}  // namespace nybble::cli
