// What the specification demands of an op, where building the op would not notice a breach.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// Looks at attributes and declared types only.
void check_constraints(const Site& site);

}  // namespace nybble::reader
