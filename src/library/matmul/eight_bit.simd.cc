// The kernels that round activations to 8 bits, and multiply bytes.
#include <algorithm>
#include <array>

#include "library/matmul/byte_tiles.h"
#include "library/matmul/plane_order.h"
#include "library/simd/byte_products.h"

NYBBLE_SIMD_BEGIN
namespace {

NYBBLE_INLINE Floats magnitude(Floats v) { return as<Floats>(as<Words>(v) & 0x7fffffff); }
NYBBLE_INLINE Floats maximum(Floats a, Floats b) { return a > b ? a : b; }

template <class V>
NYBBLE_INLINE float greatest_lane(V v) {
  if constexpr (kLanesOf<V> == 2) {
    return v[0] > v[1] ? v[0] : v[1];
  } else {
    return greatest_lane(lower_half(v) > upper_half(v) ? lower_half(v) : upper_half(v));
  }
}

// Rows that get here have an element above 2^-60, beside which a block this small is nothing.
NYBBLE_INLINE Floats factor_to_bytes(Floats greatest) {
  return greatest > 0x1p-100F ? 127 / greatest : Floats{};
}

// The nearest integer, in the low byte of each lane.
NYBBLE_INLINE Words nearest_byte(Floats v) { return as<Words>(v + 0x1.8p23F) & 0xff; }

NYBBLE_INLINE ByteSums cancel_offset(ByteSums sums, const Codes& codes, Words activations) {
  const Words offsets = splat(0x01010101U * codes.offset);
  return add_products(sums, offsets, as<Words>(-as<Bytes>(activations)));
}

// Byte plane p holds, as unsigned bytes, the p-th weight of every byte.
template <int kCodeBits, bool kByTable>
struct UnsignedWords : WordVector<kCodeBits> {
  static constexpr int kBytePlanes = 8 / kCodeBits;

  NYBBLE_INLINE static Words byte_plane(Words words, const Codes& codes, int p) {
    constexpr uint32_t kMask = 0x01010101U * ((1 << kCodeBits) - 1);
    if constexpr (!kByTable) return (words ^ codes.sign_bits) >> p * kCodeBits & kMask;
    const Bytes table = load_table(codes.as_unsigned.data());
    return as<Words>(look_up_bytes(table, as<Bytes>(words >> p * kCodeBits & kMask)));
  }
};

// Activations have a scale for each word of weights. A row's step is their bytes for each byte
// plane, then the start of each sum, the scales, and their own sums.
template <class Format>
struct ByteStep {
  static constexpr int kCount = Format::kBytePlanes;
  static constexpr int kVectors = kCount + 3;

  static void arrange(const float* activations, int skipped, float, const Codes& codes,
                      float* out) {
    Floats planes[Format::kPlanes];
    deal<Format::kPlanes>(activations, planes);
    Floats greatest{};
    Floats sum{};
    NYBBLE_UNROLL
    for (Floats& plane : planes) {
      plane = lane_numbers<int32_t>() * Format::kPlanes >= skipped ? plane : Floats{};
      greatest = maximum(greatest, magnitude(plane));
      sum += plane;
    }
    const Floats factor = factor_to_bytes(greatest);
    ByteSums start{};
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p) {
      Words bytes{};
      NYBBLE_UNROLL
      for (int i = 0; i < 4; ++i) bytes |= nearest_byte(planes[i * kCount + p] * factor) << 8 * i;
      store(out + p * kWidth, bytes);
      start = cancel_offset(start, codes, bytes);
    }
    store(out + kCount * kWidth, start.lanes);
    store(out + (kCount + 1) * kWidth, greatest * (codes.step / 127));
    store(out + (kCount + 2) * kWidth, sum);
  }

  NYBBLE_INLINE static void many_rows(const std::byte* weights, const Codes& codes,
                                      const float* row, int64_t rows, Floats scale, Floats* total) {
    Words planes[kCount];
    NYBBLE_UNROLL
    for (int p = 0; p < kCount; ++p)
      planes[p] = Format::byte_plane(load_as<Words>(weights), codes, p);
    for (; rows > 0; --rows, row += kVectors * kWidth, total += kPlaneColumns) {
      ByteSums sums{load_as<Words>(row + kCount * kWidth)};
      NYBBLE_UNROLL
      for (int p = 0; p < kCount; ++p) {
        sums = add_products(sums, planes[p], load_as<Words>(row + p * kWidth));
      }
      const Floats both_scales = scale * load(row + (kCount + 1) * kWidth);
      *total = multiply_add(convert<float>(widen(sums)), both_scales, *total);
    }
  }

  template <class Scales>
  NYBBLE_INLINE static void one_row(const std::byte* const* weights, const Codes& codes,
                                    const float* row, const Scales& scales, Floats* totals) {
    NYBBLE_UNROLL
    for (int c = 0; c < kPlaneColumns; ++c)
      many_rows(weights[c], codes, row, 1, scales(c), totals + c);
  }
};

// Within each 16 bytes, the lower or upper runs of kRun bytes of two vectors in turn.
template <int kRun, bool kUpper>
struct Interleave {
  static constexpr int lane(int i) {
    const int run = i % 16 / kRun;
    return run % 2 * kVectorBytes + i / 16 * 16 + (kUpper ? 8 : 0) + run / 2 * kRun + i % kRun;
  }
};

// Within each 16 bytes, makes four vectors into their elements of kRun bytes in turn.
template <int kRun>
NYBBLE_INLINE void interleave_four(Words* four) {
  Bytes pairs[4];
  NYBBLE_UNROLL
  for (int i = 0; i < 4; i += 2) {
    pairs[i] = shuffle<Interleave<kRun, false>>(as<Bytes>(four[i]), as<Bytes>(four[i + 1]));
    pairs[i + 1] = shuffle<Interleave<kRun, true>>(as<Bytes>(four[i]), as<Bytes>(four[i + 1]));
  }
  NYBBLE_UNROLL
  for (int i = 0; i < 2; ++i) {
    const Bytes a = opaque(pairs[i]);
    const Bytes b = opaque(pairs[i + 2]);
    four[2 * i] = as<Words>(shuffle<Interleave<2 * kRun, false>>(a, b));
    four[2 * i + 1] = as<Words>(shuffle<Interleave<2 * kRun, true>>(a, b));
  }
}

// The sums are ByteSums, whose lanes finish_group puts in the order of the planes.
template <class Format, bool kOneRow>
void multiply_lines_by(const LineJob& shared) {
  const LineJob job = shared;  // Stores cannot alias a copy.
  const Codes codes = *job.codes;
  const int64_t rows = kOneRow ? 1 : job.rows;
  for (int64_t k = 0; k < job.lines; k += kPlaneDepth) {
    const FourLines four(job, k);
    Words factors[kOneRow ? 1 : kMostPlaneRows];
    for (int64_t r = 0; r < rows; ++r)
      factors[r] = splat(load_as<uint32_t>(&job.blocks[r].bytes[k]));
    float* sums = job.sums;
    for (int64_t v = 0; v < job.vectors; ++v) {
      const int64_t byte = std::min(v * kVectorBytes, job.last_byte);
      four.prefetch(byte);
      Words quads[kPlaneDepth];
      NYBBLE_UNROLL
      for (int i = 0; i < kPlaneDepth; ++i) quads[i] = load_as<Words>(four.lines[i] + byte);
      interleave_four<1>(quads);
      NYBBLE_UNROLL
      for (int p = 0; p < Format::kPlanes; ++p) {
        constexpr int kCount = Format::kBytePlanes;
        const Words plane = Format::byte_plane(quads[p / kCount], codes, p % kCount);
        for (int64_t r = 0; r < rows; ++r, sums += kWidth) {
          store(sums, add_products({load_as<Words>(sums)}, plane, factors[r]).lanes);
        }
      }
    }
  }
}

template <class Format>
void multiply_lines(const LineJob& job) {
  (job.rows == 1 ? multiply_lines_by<Format, true> : multiply_lines_by<Format, false>)(job);
}

template <int kBytePlanes>
void finish_group(const GroupJob& shared) {
  constexpr int kCount = 4 * kBytePlanes;
  const GroupJob job = shared;
  for (int64_t v = 0; v < job.vectors; ++v) {
    const int64_t column = std::min(v * kCount * kWidth, job.last_column);
    const int64_t first = v * kCount * job.rows * kWidth;
    Floats scales[kCount];
    deal<kCount>(job.scales + column, scales);
    for (int64_t r = 0; r < job.rows; ++r) {
      const ByteSums correction{splat(job.blocks[r].correction)};
      const Floats row_scale = splat(job.blocks[r].scale);
      const auto place = [&](int p) { return first + (p * job.rows + r) * kWidth; };
      NYBBLE_UNROLL
      for (int p = 0; p < kBytePlanes; ++p) {
        Words sums[4];
        NYBBLE_UNROLL
        for (int i = 0; i < 4; ++i) sums[i] = load_as<Words>(job.sums + place(i * kBytePlanes + p));
        interleave_four<4>(sums);
        NYBBLE_UNROLL
        for (int i = 0; i < 4; ++i) {
          const int plane = i * kBytePlanes + p;
          const Floats sum = convert<float>(widen(add_sums({sums[i]}, correction))) * row_scale;
          float* total = job.totals + place(plane);
          store(total, multiply_add(sum, scales[plane], load(total)));
          store(job.sums + place(plane), Floats{});
        }
      }
    }
    if (job.biases != nullptr) add_biases<kCount, false>(job, column, first);
  }
}

template <class Format>
constexpr PlaneKernels kKernels{.lanes = kWidth,
                                .planes = Format::kPlanes,
                                .in_order = false,
                                .group_window = kGroupWindow<Format>,
                                .has_factor = false,
                                .unit = 1,
                                .arranged_vectors = ByteStep<Format>::kVectors,
                                .arrange = ByteStep<Format>::arrange,
                                .multiply_columns = multiply_columns<Format, ByteStep<Format>>,
                                .multiply_lines = multiply_lines<Format>,
                                .finish_group = finish_group<Format::kBytePlanes>};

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

const PlaneKernels* eight_bit_kernels(ElementType type) {
  if constexpr (kHasByteLookup) {
    if (type == ElementType::F4E2M1FN) return &kKernels<UnsignedWords<4, true>>;
  }
  if (!is_integer(type)) return nullptr;
  if (bit_width(type) == 4) return &kKernels<UnsignedWords<4, false>>;
  if (bit_width(type) == 2) return &kKernels<UnsignedWords<2, false>>;
  return nullptr;
}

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
