#pragma once

#include <memory>

#include "base/thread_pool.h"
#include "library/fft/lines.h"

namespace nybble::library {

// A complex transform of one length, unnormalised in both directions.
template <class T>
class ComplexFft {
 public:
  // For about `count` lines, each contiguous, whose results go elsewhere.
  static std::unique_ptr<ComplexFft> for_rows(int64_t length, int64_t count);
  // For lines that lie side by side. It may work in place.
  static std::unique_ptr<ComplexFft> for_columns(int64_t length);

  virtual ~ComplexFft() = default;
  virtual void run(const FftJob<T>& job, ThreadPool& pool) const = 0;
};

// Shares out `count` like transforms of `size` elements. If they are few, it leaves the threads
// to the loops inside each.
void share_transforms(ThreadPool& pool, int64_t count, int64_t size,
                      FunctionRef<void(int64_t begin, int64_t end)> task);

}  // namespace nybble::library
