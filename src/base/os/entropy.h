#pragma once

#include <unistd.h>

#include <span>

#include "base/error.h"

namespace nybble::os {

// At most 256, which nobody can guess.
inline void fill_with_random(std::span<std::byte> bytes) {
  if (getentropy(bytes.data(), bytes.size()) != 0)
    fail(ErrorCode::Unavailable, "the system gives no random bytes");
}

}  // namespace nybble::os
