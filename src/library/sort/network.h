// Sorts short rows without branches, one row in each vector lane.
#pragma once

#include <cstdint>
#include <span>

#include "library/simd/isa.h"

namespace nybble::library {

// Up to here a vector of rows fits the first-level cache, and the network beats a radix sort.
constexpr int kMaxNetworkLength = 512;

struct Exchange {
  uint16_t low;
  uint16_t high;
};

// Writes each row as sorted items: a key in the high half, and its position in the low half.
NYBBLE_PER_ISA(void sort_by_network(std::span<const Exchange> network, const uint32_t* keys,
                                    int64_t rows, int64_t length, uint64_t* items);)

}  // namespace nybble::library
