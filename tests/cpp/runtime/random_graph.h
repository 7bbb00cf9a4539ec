#pragma once

#include <cstdint>
#include <random>

#include "ir/graph.h"

namespace nybble::testing {

// Integer programs of every core op, loops and branches included. With `large`, their arrays are
// big enough for threads, tiles and split reductions.
ir::Region random_graph(std::mt19937_64& random, bool large);

}  // namespace nybble::testing
