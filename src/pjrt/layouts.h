#pragma once

#include <string>

#include "abi/pjrt.h"
#include "base/shape.h"

// Every array is row-major, so its rank and width say all.
struct PJRT_Layouts_MemoryLayout {
  explicit PJRT_Layouts_MemoryLayout(const nybble::Shape& shape);

  // As XLA writes it: {1,0}, or {1,0:E(4)} for elements packed at four bits.
  std::string text() const;

  int rank;
  int bits;
};
