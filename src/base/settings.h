#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/machine.h"
#include "base/os/guard_pages.h"

namespace nybble {

// Which back end runs generated kernels. Both give the same bits.
enum class Tier { Auto, Interpreter, Quick, Native };

struct Settings {
  int threads = 0;  // 0 stands for every usable core.
  int devices = 1;
  int peer_timeout = 30;  // Both in seconds.
  int collective_timeout = 300;
  std::string platform = "nybble";
  std::string pjrt_api;
  std::string bridge_target;
  std::string bridge_trace;
  std::string dump;
  std::string profile;
  bool explain = false;
  bool eight_bit_activations = false;
  bool optimize = true;
  bool fold = true;
  Tier tier = Tier::Auto;
  GuardSide guard_pages = GuardSide::None;
  std::optional<Machine> other_machine;  // For tests: plan for this one.
  bool watches_tasks = false;            // For benchmarks: tasks run through the launch's watcher.

  // The defaults, changed by the NYBBLE_* variables that are set and not empty.
  static Settings from_environment();

  // False if no setting has that name. A bad value is an error that names the setting.
  bool set(std::string_view name, std::string_view value);

  int thread_count() const;
  Machine machine() const { return other_machine.value_or(Machine::here(thread_count())); }
};

// One row serves the environment (NYBBLE_ and the name in capitals), client create options, and
// the docs.
struct SettingInfo {
  std::string_view name;
  std::string_view default_value;
  std::string_view description;
  void (*parse)(Settings& settings, std::string_view value);

  std::string variable() const;
};

std::span<const SettingInfo> setting_table();

}  // namespace nybble
