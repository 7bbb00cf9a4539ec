// The settings that can change the bits of a program's results. An executable keeps them wherever
// it is loaded, and every name that a host may cache it under includes them.
#pragma once

#include <string>
#include <string_view>

#include "base/settings.h"

namespace nybble::pjrt {

// As "name=value name=value".
std::string result_settings(const Settings& settings);
// The settings, changed by such a text.
Settings with_result_settings(Settings settings, std::string_view text);

// Nybble's release, and then these settings in brackets unless they are the defaults.
std::string platform_version(const Settings& settings);
// The text of the settings that such a version stands for.
std::string result_settings_in(std::string_view version);

}  // namespace nybble::pjrt
