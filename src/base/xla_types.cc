#include "base/xla_types.h"

#include <array>

#include "base/error.h"

namespace nybble {

int xla_code(ElementType type) {
  // By PJRT's number. The two agree up to F64.
  constexpr std::array kCodes = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11,
                                 12, 16, 15, 18, 19, 20, 23, 24, 25, 21, 22, 17,
                                 26, 27, 28, 29, 33, 32, 30, 31, 36, 35, 37};
  const size_t pjrt_code = info(type).pjrt_code;
  if (pjrt_code >= kCodes.size()) unimplemented("XLA has no number for the type {}", type);
  return kCodes[pjrt_code];
}

}  // namespace nybble
