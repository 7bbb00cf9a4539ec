// How a product hands over the parts of its result as it finishes them, so that generated code
// finds them in cache.
#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace nybble {

// A result consists of equal, contiguous lines. A tile's runs begin and end this many elements
// apart from the start of a line, or else at its end.
constexpr int64_t kTileGrain = 64;

// Equally spaced runs of elements, each within one line.
struct ResultTile {
  int64_t first;
  int64_t length;
  int64_t stride;
  int64_t runs;
};

struct TileSink {
  // Gets each element once, on the thread that finished it, and may overwrite it.
  FunctionRef<void(const ResultTile&)> take;
  double ns_per_element = 0;
};

}  // namespace nybble
