#include "library/sort/network.h"

#include <algorithm>

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN

// A key and a position fit the mantissa of a double, and doubles have a vector minimum and maximum
// where 64-bit integers have none.
constexpr uint64_t kExponent = uint64_t{1} << 62;
constexpr int kPositionBits = 16;

void sort_by_network(std::span<const Exchange> network, const uint32_t* keys, int64_t rows,
                     int64_t length, uint64_t* items) {
  constexpr int kRows = kLanes<double>;
  alignas(kVectorBytes) uint64_t columns[kMaxNetworkLength][kRows];
  for (int64_t first = 0; first < rows; first += kRows) {
    for (int lane = 0; lane < kRows; ++lane) {
      const uint32_t* row = keys + std::min(first + lane, rows - 1) * length;
      for (int64_t i = 0; i < length; ++i) {
        columns[i][lane] = kExponent | uint64_t{row[i]} << kPositionBits | i;
      }
    }
    for (const Exchange exchange : network) {
      const auto a = load_as<Vec<double>>(columns[exchange.low]);
      const auto b = load_as<Vec<double>>(columns[exchange.high]);
      store(columns[exchange.low], a < b ? a : b);
      store(columns[exchange.high], a > b ? a : b);
    }
    for (int lane = 0; lane < kRows && first + lane < rows; ++lane) {
      uint64_t* row = items + (first + lane) * length;
      for (int64_t i = 0; i < length; ++i) {
        row[i] = columns[i][lane] >> kPositionBits << 32 | static_cast<uint16_t>(columns[i][lane]);
      }
    }
  }
}

NYBBLE_SIMD_END
