// The nybble command. Only this file knows CLI11: a subcommand is a plain function elsewhere that
// returns the exit status, or throws.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "cli/own_plugin.h"
#include "cli/path.h"
#include "cli/vendor.h"

namespace nybble::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

// Adds a subcommand that calls run(options), and returns both for its flags to be bound.
template <class Options>
std::pair<CLI::App*, Options*> add_command(CLI::App& app, const char* name, const char* summary,
                                           int (*run)(const Options&)) {
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand(name, summary);
  command->callback([options, run] {
    if (const int status = run(*options)) throw CLI::RuntimeError(status);
  });
  return {command, options.get()};
}

void add_run(CLI::App& app) {
  const auto [command, options] = add_command<RunOptions>(
      app, "run", "Run a StableHLO program, or the tests in a file",
      [](const RunOptions& given) { return program_commands().run(given); });
  command->add_option("file", options->file, "MLIR text or bytecode; - for standard input")
      ->required();
  command->add_option("inputs", options->inputs, "A .npy file for each argument");
  command->add_option("-o,--output", options->outputs, "Save the next result as this .npy file")
      ->allow_extra_args(false);
  command->add_option("-f,--function", options->function, "Run this function alone");
}

void add_dump(CLI::App& app) {
  const auto [command, options] = add_command<DumpOptions>(
      app, "dump", "Print a StableHLO program",
      [](const DumpOptions& given) { return program_commands().dump(given); });
  command->add_option("file", options->file, "MLIR text or bytecode; - for standard input")
      ->required();
  command->add_flag("--all-elements", options->all_elements, "Print large constants too");
  command->add_flag("--locations", options->locations, "Print where each op came from");
  command->add_flag("--optimized", options->optimized, "Print it as Nybble would run it");
}

void add_path(CLI::App& app) {
  const auto [command, bridge] =
      add_command<bool>(app, "path", "Print where the plugin is", [](const bool& bridge) {
        fmt::print("{}\n", library_path(bridge));
        return 0;
      });
  command->add_flag("--bridge", *bridge, "The bridge instead");
}

void add_plugin_command(CLI::App& app, const char* name, const char* summary,
                        int (*run)(const PluginOptions&)) {
  const auto [command, options] = add_command(app, name, summary, run);
  command->add_option("library", options->library, "Any PJRT plugin")->required();
  command->add_flag("--json", options->json, "Report in JSON");
  command->add_option("--timeout", options->timeout, "Seconds to wait for each answer")
      ->check(CLI::Range(1, 86400))
      ->capture_default_str();
}

int run_command_line(int argc, char** argv) {
  CLI::App app("A PJRT plugin and StableHLO compiler for CPUs.", "nybble");
  app.set_version_flag("--version", "nybble " NYBBLE_VERSION);
  app.require_subcommand(1);
  add_run(app);
  add_dump(app);
  add_plugin_command(app, "inspect", "Show a plugin's version, attributes, extensions and gaps",
                     inspect_plugin);
  add_plugin_command(app, "check", "Test a plugin against what hosts take for granted",
                     check_plugin);
  add_path(app);
  try {
    app.parse(argc, argv);
    if (std::fflush(stdout) != 0) invalid("cannot write the output: {}", std::strerror(errno));
    return 0;
  } catch (const CLI::RuntimeError& status) {
    return status.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  } catch (const std::exception& error) {
    fmt::print(stderr, "nybble: {}\n", error.what());
    return kFailure;
  }
}

}  // namespace
}  // namespace nybble::cli

int main(int argc, char** argv) { return nybble::cli::run_command_line(argc, argv); }
