// Every sort is this one, followed by gathers.
#pragma once

#include <cstdint>
#include <span>

#include "base/thread_pool.h"

namespace nybble::library {

// Writes, for each row, the positions of its elements in ascending order. An element's key is its
// word in each of the arrays, the most significant first. Equal keys keep their order.
void argsort(std::span<const uint32_t* const> words, int64_t rows, int64_t length,
             int32_t* positions, ThreadPool& pool);

}  // namespace nybble::library
