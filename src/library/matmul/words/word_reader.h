// Reads a vector of columns, with a column in each lane. For *.simd.cc files.
#pragma once

#include "library/matmul/operands/byte_planes.h"
#include "library/matmul/words/kernels.h"

NYBBLE_SIMD_BEGIN

// Deals the bytes of each kWays words out to them in turn.
template <int kWays>
struct DealBytes {
  static constexpr int lane(int i) { return place_of(kWays, i / 4, i % 4); }
};

// Sixteen columns are more than a set of the first cache holds, and memory delivers them a sixth
// faster if each cache line is read at once. So vectors of that size take four runs, and hold them.
constexpr int kHeldWords = kVectorBytes == 4 * kWordRunBytes ? 16 : 1;

// Unlike those of transpose(), these shuffles need no register of indices.
template <int kFirst>
struct OtherQuarters {
  static constexpr int kQuarter = kWidth / 4;
  static constexpr int lane(int i) { return (i / kQuarter * 2 + kFirst) * kQuarter + i % kQuarter; }
};

NYBBLE_INLINE void transpose_quarters(Words* four) {
  NYBBLE_UNROLL
  for (int round = 0; round < 2; ++round) {
    const Words a = four[0], b = four[1], c = four[2], d = four[3];
    four[0] = opaque(shuffle<OtherQuarters<0>>(a, b));
    four[1] = opaque(shuffle<OtherQuarters<0>>(c, d));
    four[2] = opaque(shuffle<OtherQuarters<1>>(a, b));
    four[3] = opaque(shuffle<OtherQuarters<1>>(c, d));
  }
}

// A vector of columns, whose words it gives four at a time, for so many `runs`. It needs `room`
// for kHeldWords.
template <bool kMayHaveLines>
class WordReader {
 public:
  NYBBLE_INLINE WordReader(const WordColumns& columns, int64_t first, int64_t runs, Words* room)
      : data_(columns.data + first / kWidth * columns.vector_stride),
        stride_(columns.stride),
        line_stride_(columns.line_stride),
        ahead_(columns.ahead),
        room_(room),
        held_(room + kHeldWords),
        whole_left_(runs / 4) {}

  template <int kWays = 1>
  NYBBLE_INLINE void read(Words* four) {
    if (kMayHaveLines && kWays == 1 && line_stride_ != 0) {
      NYBBLE_UNROLL
      for (int i = 0; i < 4; ++i) four[i] = from_lines();
      return;
    }
    Words runs[4];
    read_runs(runs);
    NYBBLE_UNROLL
    for (Words& run : runs)
      run = opaque(as<Words>(shuffle<DealBytes<kWays>>(as<Bytes>(run), as<Bytes>(run))));
    NYBBLE_UNROLL
    for (int i = 0; i < 4; ++i) {
      four[i] = interleave(as<Vec<uint64_t>>(interleave(runs[0], runs[1], i / 2)),
                           as<Vec<uint64_t>>(interleave(runs[2], runs[3], i / 2)), i % 2);
    }
  }

 private:
  // Vector i gets a run of the columns i, i + 4, and so on.
  NYBBLE_INLINE void read_runs(Words* runs) {
    if constexpr (kHeldWords > 1) {
      if (held_ == room_ + kHeldWords && --whole_left_ >= 0) hold_cache_lines();
      if (held_ != room_ + kHeldWords) [[likely]] {
        NYBBLE_UNROLL
        for (int i = 0; i < 4; ++i) runs[i] = *held_++;
        return;
      }
    }
    const std::byte* const from = opaque_scalar(data_);
    data_ += kWordRunBytes;
    // A cache line lasts for four runs, each of which fetches for a quarter of the lanes.
    const std::byte* const soon =
        from + ahead_ + (reinterpret_cast<intptr_t>(from) / kWordRunBytes & 3) * stride_;
    NYBBLE_UNROLL
    for (int i = 0; i < kWidth; i += 4) __builtin_prefetch(soon + i * stride_);
    NYBBLE_UNROLL
    for (int i = 0; i < 4; ++i) runs[i] = load_runs<Words>(from + i * stride_, 4 * stride_);
  }

  NYBBLE_INLINE void hold_cache_lines() {
    NYBBLE_UNROLL
    for (int i = 0; i < 4; ++i) {
      const std::byte* const from = opaque_scalar(data_ + i * stride_);
      Words lines[4];
      NYBBLE_UNROLL
      for (int j = 0; j < 4; ++j) {
        __builtin_prefetch(from + 4 * j * stride_ + ahead_);
        lines[j] = load_as<Words>(from + 4 * j * stride_);
      }
      transpose_quarters(lines);
      NYBBLE_UNROLL
      for (int run = 0; run < 4; ++run) room_[4 * run + i] = lines[run];
    }
    data_ += 4 * kWordRunBytes;
    held_ = room_;
  }

  NYBBLE_INLINE Words from_lines() {
    if (stride_ == 4) return load_as<Words>(std::exchange(data_, data_ + line_stride_));
    Words bytes{};
    NYBBLE_UNROLL
    for (int i = 0; i < 4; ++i, data_ += line_stride_)
      bytes |= as<Words>(load_widened<uint8_t>(opaque_scalar(data_))) << 8 * i;
    return bytes;
  }

  const std::byte* data_;
  int64_t stride_;
  int64_t line_stride_;
  int64_t ahead_;
  Words* room_;
  const Words* held_;
  int64_t whole_left_;
};

NYBBLE_SIMD_END
