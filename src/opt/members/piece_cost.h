#pragma once

#include <optional>

#include "opt/members/demands.h"

namespace nybble::opt {

// The smallest pieces that cost one thread little more than the whole loop does. Nothing if it is
// better left whole. Their size can change the order of a sum, so the machine has no say.
std::optional<Cutting> choose_pieces(const Demands& demands, int64_t members);

}  // namespace nybble::opt
