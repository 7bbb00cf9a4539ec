// The nybble command. Only this file knows CLI11: a subcommand is a plain function elsewhere that
// returns the exit status, or throws.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/path.h"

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

void add_path(CLI::App& app) {
  const auto [command, bridge] =
      add_command<bool>(app, "path", "Print where the plugin is", [](const bool& bridge) {
        fmt::print("{}\n", library_path(bridge));
        return 0;
      });
  command->add_flag("--bridge", *bridge, "The bridge instead");
}

int run_command_line(int argc, char** argv) {
  CLI::App app("A PJRT plugin and StableHLO compiler for CPUs.", "nybble");
  app.set_version_flag("--version", "nybble " NYBBLE_VERSION);
  app.require_subcommand(1);
  add_path(app);
  try {
    app.parse(argc, argv);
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
