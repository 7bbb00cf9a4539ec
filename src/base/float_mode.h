#pragma once

#include <cstdint>

namespace nybble {

// Rounds to nearest and keeps subnormals while it lives, whatever mode the host's thread was in,
// and then puts that mode back.
class IeeeFloatMode {
 public:
  IeeeFloatMode() : saved_(read()) {
    if (differs()) write(kIeee);
  }
  ~IeeeFloatMode() {
    if (differs()) write(saved_);
  }
  IeeeFloatMode(const IeeeFloatMode&) = delete;
  IeeeFloatMode& operator=(const IeeeFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1f80;
  static constexpr uint64_t kStatusFlags = 0x3f;
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#endif

  bool differs() const { return (saved_ & ~kStatusFlags) != kIeee; }

  uint64_t saved_;
};

}  // namespace nybble
