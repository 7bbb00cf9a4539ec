#include "library/matmul/byte_tiles/kernels.h"

#include <algorithm>

#include "library/matmul/operands/chunk_formats.h"
#include "library/simd/byte_products.h"

NYBBLE_SIMD_BEGIN
namespace {

// Rows that get here have an element above 2^-60, beside which a block this small is nothing.
NYBBLE_INLINE Floats factor_to_bytes(Floats greatest) {
  return greatest > 0x1p-100F ? 127 / greatest : Floats{};
}

// The nearest integer, in the low byte of each lane.
NYBBLE_INLINE Words nearest_byte(Floats v) { return as<Words>(v + 0x1.8p23F) & 0xff; }

NYBBLE_INLINE ByteSums cancel_offset(ByteSums sums, const Codes& codes, Words activations) {
  const Words offsets = splat(0x01010101U * codes.offset);
  return add_products(sums, offsets, as<Words>(-as<Vec<uint8_t>>(activations)));
}

constexpr int kPanelVectors = kRegisters / 8;
constexpr int kPanelWidth = kPanelVectors * kWidth;

void pack_quads(const float* lines, int64_t stride, int64_t panel_count, const Codes& codes,
                const BytePanels& panels) {
  const Floats inverse_step = splat(1 / codes.step);
  const Floats offset = splat(0x1.8p23F + codes.offset);
  for (int64_t panel = 0; panel < panel_count; ++panel) {
    const float* from = lines + panel * kPanelWidth;
    uint32_t* to = panels.words + panel * panels.panel_stride;
    for (int64_t quad = panels.quads; quad > 0; --quad, from += 4 * stride, to += kPanelWidth) {
      NYBBLE_UNROLL
      for (int v = 0; v < kPanelWidth; v += kWidth) {
        Words bytes{};
        NYBBLE_UNROLL
        for (int i = 0; i < 4; ++i) {
          const Floats code = multiply_add(load(from + i * stride + v), inverse_step, offset);
          bytes |= (as<Words>(code) & 0xff) << 8 * i;
        }
        store(to + v, bytes);
      }
    }
  }
}

template <int kQuads>
NYBBLE_INLINE void multiply_block(const ByteTileRow& job, const ByteBlock* blocks,
                                  const uint32_t* words, float* totals) {
  ByteSums sums[kByteTileRows][kPanelVectors];
  NYBBLE_UNROLL
  for (int r = 0; r < kByteTileRows; ++r) {
    NYBBLE_UNROLL
    for (ByteSums& sum : sums[r]) sum = {splat(blocks[r * job.row_stride].correction)};
  }
  NYBBLE_UNROLL
  for (int quad = 0; quad < kQuads; ++quad, words += kPanelWidth) {
    NYBBLE_UNROLL
    for (int r = 0; r < kByteTileRows; ++r) {
      const Words factor = splat(load_as<uint32_t>(&blocks[r * job.row_stride].bytes[4 * quad]));
      NYBBLE_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        // Left to itself, the compiler reorders the additions and runs out of registers.
        sums[r][v] = {opaque(add_products(sums[r][v], load(words + v * kWidth), factor).lanes)};
      }
    }
  }
  NYBBLE_UNROLL
  for (int r = 0; r < kByteTileRows; ++r) {
    const ByteBlock& block = blocks[r * job.row_stride];
    NYBBLE_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      float* total = totals + r * job.sum_stride + v * kWidth;
      const Floats scale = load_as<Floats>(words + v * kWidth) * block.scale;
      store(total, multiply_add(convert<float>(widen(sums[r][v])), scale, load(total)));
    }
  }
  for (int r = 0; job.has_bias && r < kByteTileRows; ++r) {
    const Floats sum = splat(blocks[r * job.row_stride].sum);
    NYBBLE_UNROLL
    for (int v = 0; v < kPanelWidth; v += kWidth) {
      float* total = totals + r * job.sum_stride + v;
      store(total, multiply_add(load_as<Floats>(words + kPanelWidth + v), sum, load(total)));
    }
  }
}

void multiply_tiles(const ByteTileRow& shared) {
  const ByteTileRow job = shared;
  const int64_t block_words = (job.panels.quads + 2) * kPanelWidth;
  for (int64_t panel = 0; panel < job.panel_count; ++panel) {
    const uint32_t* words = job.panels.words + panel * job.panels.panel_stride;
    for (int64_t block = 0; block < job.block_count; ++block, words += block_words) {
      float* totals = job.sums + panel * kPanelWidth;
      if (job.panels.quads == 8) {
        multiply_block<8>(job, job.blocks + block, words, totals);
      } else {
        multiply_block<4>(job, job.blocks + block, words, totals);
      }
    }
  }
}

}  // namespace

const ByteTileKernels& byte_tile_kernels() {
  static constexpr ByteTileKernels kTileKernels{kPanelWidth, pack_quads, multiply_tiles};
  return kTileKernels;
}

void round_to_bytes(const float* activations, int64_t count, int64_t block_size,
                    const Codes& weights, ByteBlock* blocks) {
  constexpr int kVectors = kChunk / kWidth;
  for (int64_t first = 0; first < count; first += block_size, ++blocks) {
    const int64_t size = std::min(block_size, count - first);
    Floats values[kVectors];
    Floats greatest{};
    Floats sum{};
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const float* from = activations + first + v * kWidth;
      values[v] = size == kChunk
                      ? load(from)
                      : load_first(from, std::clamp<int64_t>(size - v * kWidth, 0, kWidth));
      greatest = maximum(greatest, magnitude(values[v]));
      sum += values[v];
    }
    const float limit = greatest_lane(greatest);
    const Floats factor = factor_to_bytes(splat(limit));
    NYBBLE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(&blocks->bytes[v * kWidth], convert<uint8_t>(nearest_byte(values[v] * factor)));
    }
    ByteSums correction{};
    NYBBLE_UNROLL
    for (int i = 0; i < kChunk; i += 4) {
      correction = cancel_offset(correction, weights, splat(load_as<uint32_t>(&blocks->bytes[i])));
    }
    blocks->correction = correction.lanes[0];
    blocks->scale = limit * (weights.step / 127);
    blocks->sum = sum_lanes(sum);
  }
}

NYBBLE_SIMD_END
