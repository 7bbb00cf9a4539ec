#include "base/settings.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "base/error.h"
#include "base/os/cpu_count.h"

namespace nybble {
namespace {

template <auto Field, int Least, int Most>
void parse_number(Settings& settings, std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end() && value >= Least && value <= Most,
          "expected a whole number from {} to {}", Least, Most);
  settings.*Field = value;
}

template <auto Field>
void parse_text(Settings& settings, std::string_view text) {
  settings.*Field = text;
}

template <auto Field>
void parse_flag(Settings& settings, std::string_view text) {
  require(text == "0" || text == "1" || text == "false" || text == "true", "expected 0 or 1");
  settings.*Field = text == "1" || text == "true";
}

void parse_tier(Settings& settings, std::string_view text) {
  constexpr std::string_view kNames[] = {"auto", "interpreter", "quick", "native"};  // As in Tier.
  const auto* found = std::ranges::find(kNames, text);
  require(found != std::end(kNames), "expected auto, interpreter, quick or native");
  settings.tier = static_cast<Tier>(found - kNames);
}

void parse_guard_side(Settings& settings, std::string_view text) {
  require(text == "none" || text == "before" || text == "after", "expected none, before or after");
  settings.guard_pages = text == "none"     ? GuardSide::None
                         : text == "before" ? GuardSide::Before
                                            : GuardSide::After;
}

constexpr auto kSettings = std::to_array<SettingInfo>({
    {"threads", "0", "Threads for one program. 0 follows the affinity mask and the cgroup quota.",
     parse_number<&Settings::threads, 0, 4096>},
    {"devices", "1", "Devices that the client offers.", parse_number<&Settings::devices, 1, 4096>},
    {"peer_timeout", "30", "Seconds of silence after which another process counts as lost.",
     parse_number<&Settings::peer_timeout, 1, 1'000'000>},
    {"collective_timeout", "300", "Seconds to wait for a process that lives but sends nothing.",
     parse_number<&Settings::collective_timeout, 1, 1'000'000>},
    {"platform", "nybble", "The platform's name. `cpu` suits hosts that key on that name.",
     parse_text<&Settings::platform>},
    {"pjrt_api", "",
     "Present exactly this PJRT version, such as `0.23`. Read when the library loads.",
     parse_text<&Settings::pjrt_api>},
    {"bridge_target", "", "The plugin behind the bridge. Read when the bridge loads.",
     parse_text<&Settings::bridge_target>},
    {"bridge_trace", "", "A file that the bridge logs each call to, or `1` for standard error.",
     parse_text<&Settings::bridge_trace>},
    {"dump", "", "A folder that receives each program's IR after each pass that changes it.",
     parse_text<&Settings::dump>},
    {"profile", "",
     "A folder that receives the time of each kernel, as a table and a trace, at exit.",
     parse_text<&Settings::profile>},
    {"explain", "0",
     "1 writes to standard error how each product is compiled, and what processes exchange.",
     parse_flag<&Settings::explain>},
    {"eight_bit_activations", "0",
     "1 rounds activations to 8 bits for quantised weights: faster, with errors near 0.5%.",
     parse_flag<&Settings::eight_bit_activations>},
    {"optimize", "1", "0 runs every op by itself, as a reference for the optimiser.",
     parse_flag<&Settings::optimize>},
    {"fold", "1", "0 turns constant folding off.", parse_flag<&Settings::fold>},
    {"tier", "auto",
     "Runs kernels in the `interpreter`, as `quick` or `native` code, or whichever pays.",
     parse_tier},
    {"guard_pages", "none",
     "Puts a page that faults `before` or `after` each array of the process, to find overruns.",
     parse_guard_side},
});

void apply(const SettingInfo& setting, std::string_view label, std::string_view value,
           Settings& settings) {
  try {
    setting.parse(settings, value);
  } catch (const Error& error) {
    invalid("{} is \"{}\": {}", label, value, error.what());
  }
}

}  // namespace

std::span<const SettingInfo> setting_table() { return kSettings; }

std::string SettingInfo::variable() const {
  std::string variable = "NYBBLE_";
  for (const char letter : name) variable += static_cast<char>(std::toupper(letter));
  return variable;
}

Settings Settings::from_environment() {
  Settings settings;
  for (const SettingInfo& setting : kSettings) {
    const std::string variable = setting.variable();
    const char* value = std::getenv(variable.c_str());
    if (value != nullptr && *value != '\0') apply(setting, variable, value, settings);
  }
  return settings;
}

bool Settings::set(std::string_view name, std::string_view value) {
  for (const SettingInfo& setting : kSettings) {
    if (setting.name != name) continue;
    apply(setting, name, value, *this);
    return true;
  }
  return false;
}

int Settings::thread_count() const {
  static const int usable = usable_cpus();
  return threads > 0 ? threads : usable;
}

}  // namespace nybble
