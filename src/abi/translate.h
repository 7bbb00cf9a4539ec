// Moves a struct's fields between an older layout and the newest.
#pragma once

#include <optional>

#include "abi/history.h"

namespace nybble::abi {

// The layout that a caller means by `struct_size`: the `expected` revision's if it has that size,
// and otherwise the longest that fits. A size below every layout's is an error.
const Layout& identify(const ChangedStruct& changed, size_t struct_size,
                       std::optional<Revision> expected);

[[noreturn]] void refuse_short_struct(Struct which, size_t struct_size, size_t least);

// These two copy the fields that both layouts have, and touch no other byte.
void copy_to_newest(const ChangedStruct& changed, const Layout& layout, const void* old,
                    void* newest);
void copy_from_newest(const ChangedStruct& changed, const Layout& layout, const void* newest,
                      void* old);

}  // namespace nybble::abi
