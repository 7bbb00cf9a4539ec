#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace nybble::ir {

// For a While that counts up by one between constants.
std::optional<int64_t> trip_count(const Node& loop);

}  // namespace nybble::ir
