#include "library/sort/top_k.h"

#include "base/arithmetic.h"

namespace nybble::library {

void top_k(const TopK& spec, const std::byte* values, int64_t rows, int32_t* positions,
           ThreadPool& pool) {
  constexpr int64_t kElementsPerTask = 8192;
  const int64_t row_bytes = spec.length * bit_width(spec.type) / 8;
  pool.parallel_ranges(rows, ceil_div(kElementsPerTask, spec.length),
                       [&](int64_t begin, int64_t end) {
                         NYBBLE_FOR_THIS_CPU(top_k_rows)(spec, values + begin * row_bytes,
                                                         end - begin, positions + begin * spec.k);
                       });
}

}  // namespace nybble::library
