#pragma once

#include <vector>

#include "runtime/launch.h"

struct PJRT_ExecuteContext {
  std::vector<nybble::runtime::UserData> user_data;
};
