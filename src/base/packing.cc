#include "base/packing.h"

#include <bit>
#include <cstring>

#include "base/arithmetic.h"

namespace nybble {
namespace {

static_assert(std::endian::native == std::endian::little);

// Eight elements fill a whole number of bytes at every width, so they move as one word.
constexpr int kGroup = 8;

template <int Bits>
void pack_groups(const std::byte* bytes, int64_t groups, std::byte* packed) {
  for (int64_t group = 0; group < groups; ++group) {
    uint64_t word = 0;
    std::memcpy(&word, bytes + group * kGroup, kGroup);
    word &= 0x0101010101010101 * low_mask(Bits);
    word = (word & 0x00ff00ff00ff00ff) | (word & 0xff00ff00ff00ff00) >> (8 - Bits);
    word = (word & 0x0000ffff0000ffff) | (word & 0xffff0000ffff0000) >> (16 - 2 * Bits);
    word = (word & 0x00000000ffffffff) | (word & 0xffffffff00000000) >> (32 - 4 * Bits);
    std::memcpy(packed + group * Bits, &word, Bits);
  }
}

template <int Bits>
void unpack_groups(const std::byte* packed, int64_t groups, std::byte* bytes) {
  for (int64_t group = 0; group < groups; ++group) {
    uint64_t word = 0;
    std::memcpy(&word, packed + group * Bits, Bits);
    constexpr uint64_t kFours = low_mask(4 * Bits);
    constexpr uint64_t kTwos = 0x0000000100000001 * low_mask(2 * Bits);
    constexpr uint64_t kOnes = 0x0001000100010001 * low_mask(Bits);
    word = (word & kFours) | (word & ~kFours) << (32 - 4 * Bits);
    word = (word & kTwos) | (word & ~kTwos) << (16 - 2 * Bits);
    word = (word & kOnes) | (word & ~kOnes) << (8 - Bits);
    std::memcpy(bytes + group * kGroup, &word, kGroup);
  }
}

template <class Visitor>
void with_width(int bits, const Visitor& visit) {
  if (bits == 1) return visit(std::integral_constant<int, 1>());
  if (bits == 2) return visit(std::integral_constant<int, 2>());
  if (bits == 4) return visit(std::integral_constant<int, 4>());
  if (bits == 6) return visit(std::integral_constant<int, 6>());
  internal_error("no packed type has {} bits", bits);
}

}  // namespace

uint64_t read_element(const std::byte* data, int64_t index, int bits) {
  const int64_t position = index * bits;
  const int shift = static_cast<int>(position % 8);
  uint64_t word = 0;
  std::memcpy(&word, data + position / 8, ceil_div(shift + bits, 8));
  return word >> shift & low_mask(bits);
}

void write_element(std::byte* data, int64_t index, int bits, uint64_t value) {
  const int64_t position = index * bits;
  const int shift = static_cast<int>(position % 8);
  const int64_t size = ceil_div(shift + bits, 8);
  uint64_t word = 0;
  std::memcpy(&word, data + position / 8, size);
  word = (word & ~(low_mask(bits) << shift)) | (value & low_mask(bits)) << shift;
  std::memcpy(data + position / 8, &word, size);
}

void pack(const std::byte* bytes, int64_t count, int bits, std::byte* packed) {
  const int64_t groups = count / kGroup;
  with_width(bits, [&](auto width) { pack_groups<width>(bytes, groups, packed); });
  for (int64_t i = groups * bits; i < ceil_div(count * bits, 8); ++i) packed[i] = std::byte{0};
  for (int64_t i = groups * kGroup; i < count; ++i) {
    write_element(packed, i, bits, static_cast<uint64_t>(bytes[i]));
  }
}

void unpack(const std::byte* packed, int64_t count, int bits, std::byte* bytes) {
  const int64_t groups = count / kGroup;
  with_width(bits, [&](auto width) { unpack_groups<width>(packed, groups, bytes); });
  for (int64_t i = groups * kGroup; i < count; ++i) {
    bytes[i] = static_cast<std::byte>(read_element(packed, i, bits));
  }
}

}  // namespace nybble
