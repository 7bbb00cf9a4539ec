#pragma once

#include <array>
#include <cstddef>

namespace nybble::net {

// What the processes of a job know, and nobody else.
struct Secret {
  std::array<std::byte, 16> bytes;

  // Its time tells nothing of where they differ.
  bool operator==(const Secret& other) const {
    std::byte difference{};
    for (size_t i = 0; i < bytes.size(); ++i) difference |= bytes[i] ^ other.bytes[i];
    return difference == std::byte{};
  }
};

}  // namespace nybble::net
