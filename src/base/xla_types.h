#pragma once

#include "base/element_type.h"

namespace nybble {

// XLA's own number for an element type, as its protocol buffers and its FFI have it.
int xla_code(ElementType type);

}  // namespace nybble
