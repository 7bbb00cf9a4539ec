#pragma once

#include <cstdint>

#include "base/thread_pool.h"

namespace nybble::library {

// Sorts items by their high halves; the low halves must ascend to begin with. `spare` is as long
// as `items`. Returns whichever of the two holds the result.
uint64_t* sort_items(uint64_t* items, uint64_t* spare, int64_t count, ThreadPool& pool);

}  // namespace nybble::library
