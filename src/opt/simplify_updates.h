// Rewrites between sparse updates and dense arithmetic, whichever touches less. Each returns no
// value where it does not apply.
#pragma once

#include "ir/builder.h"

namespace nybble::opt {

// An update of most of an array, or of a tiny one, at a known place becomes an elementwise op,
// which fuses with whatever reads the old array to compute the update.
ir::Value update_by_selection(ir::Builder& builder, const ir::Node& scatter);

// A choice between two arrays that differ by a few updates is made only where those fall. This is
// what vmap makes of an update in a `cond` or a `while`.
ir::Value select_in_place(ir::Builder& builder, const ir::Node& select);

// x + scatter(zeros, updates) adds the updates into x. This is how the gradient of an indexed read
// arrives, and a loop's step should cost only what it touches. A -0 that no update reaches stays
// -0.
ir::Value add_in_place(ir::Builder& builder, const ir::Node& add);

}  // namespace nybble::opt
