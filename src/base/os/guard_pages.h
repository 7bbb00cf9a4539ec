// Arrays that border on pages which cannot be touched. Sanitizers see neither generated code nor a
// user's FFI handler, but the hardware does.
#pragma once

#include <cstdint>

namespace nybble {

// The end of an array that meets a guard page.
enum class GuardSide { None, Before, After };

class GuardedPages {
 public:
  // Zeroed. Fails with ResourceExhausted.
  GuardedPages(int64_t size, GuardSide side);
  GuardedPages(const GuardedPages&) = delete;
  GuardedPages& operator=(const GuardedPages&) = delete;
  ~GuardedPages();

  // Aligned to every power of two that divides the size, up to a page.
  void* data() const { return data_; }

 private:
  void* start_;
  int64_t length_;
  void* data_;
};

// From here on, every array in the process is guarded on this side.
void guard_arrays(GuardSide side);
GuardSide guarded_side();

}  // namespace nybble
