#pragma once

#include <cstddef>
#include <cstdint>

#include "base/element_type.h"
#include "base/thread_pool.h"
#include "library/simd/isa.h"

namespace nybble::library {

struct TopK {
  ElementType type;  // An integer or an IEEE float, of 16 bits or more.
  int64_t length;
  int64_t k;
  bool largest;
};

// Writes the positions of the k best elements of each row, best first, in one pass over the data.
void top_k(const TopK& spec, const std::byte* values, int64_t rows, int32_t* positions,
           ThreadPool& pool);

NYBBLE_PER_ISA(void top_k_rows(const TopK& spec, const std::byte* values, int64_t rows,
                               int32_t* positions);)

}  // namespace nybble::library
