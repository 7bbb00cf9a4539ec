// The inner loops of QR, on contiguous columns.
#pragma once

#include <cstdint>

#include "library/simd/isa.h"

namespace nybble::library {

template <class T>
struct ColumnKernels {
  // The sum of conjugate(a) * b.
  T (*inner_product)(const T* a, const T* b, int64_t count);
  // out = (adds ? out : 0) + factor * a. The two may be the same.
  void (*scale)(T factor, const T* a, bool adds, T* out, int64_t count);
};

NYBBLE_PER_ISA(template <class T> const ColumnKernels<T>& column_kernels();)

}  // namespace nybble::library
