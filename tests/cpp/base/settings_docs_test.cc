#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>

#include "base/settings.h"

namespace nybble {
namespace {

TEST(Settings, TheDocsHaveExactlyTheRowsOfTheTable) {
  std::string expected;
  for (const SettingInfo& setting : setting_table()) {
    const std::string_view value = setting.default_value;
    expected += fmt::format("| `{}` | {} | {} |\n", setting.variable(),
                            value.empty() ? "" : fmt::format("`{}`", value), setting.description);
  }
  std::string documented;
  std::ifstream page(SETTINGS_PAGE);
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("| `NYBBLE_")) documented += line + '\n';
  }
  EXPECT_TRUE(documented == expected) << "docs/settings.md should have these rows:\n" << expected;
}

}  // namespace
}  // namespace nybble
