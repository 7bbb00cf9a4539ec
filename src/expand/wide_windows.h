// A reduction over wide windows that overlap, as a few over narrow ones: axis by axis, and along
// each in runs of 8, runs of those, and so on. Nothing is subtracted, so sums stay accurate.
#pragma once

#include <span>

#include "ir/window.h"

namespace nybble::expand {

// No value where reducing each window by itself is as fast.
ir::Value reduce_wide_windows(ir::Builder& builder, ir::Value x, ir::Value identity, ir::Op monoid,
                              std::span<const ir::Window> window);

}  // namespace nybble::expand
