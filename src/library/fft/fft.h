// Discrete Fourier transforms of any length, over the last axes of an array.
#pragma once

#include <cstddef>
#include <memory>

#include "base/shape.h"
#include "base/thread_pool.h"

namespace nybble::library {

struct FftSpec {
  ElementType type;  // Of the parts: F32 or F64.
  int64_t batch;
  Dims lengths;  // All positive.
  bool inverse;  // Divides by the number of elements.
  // The signal is real, and the spectrum's last axis has only length / 2 + 1 elements.
  bool real;
};

class Fft {
 public:
  static std::unique_ptr<Fft> plan(const FftSpec& spec);

  virtual ~Fft() = default;
  virtual void run(const std::byte* from, std::byte* to, ThreadPool& pool) const = 0;
};

}  // namespace nybble::library
