#include "library/matmul/integer_tiles/spans/kernels.h"

#include "library/matmul/integer_tiles/fixed_point.h"
#include "library/matmul/words/quads.h"

NYBBLE_SIMD_BEGIN
namespace {

// From kCount vectors that hold the same number of items for each lane in turn, to one for each
// item.
template <int kCount, class V>
NYBBLE_INLINE void deal_to_lanes(V* vectors) {
  NYBBLE_UNROLL
  for (int round = 1; round < kCount; round *= 2) {
    V dealt[kCount];
    NYBBLE_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      dealt[i / 2] = opaque(shuffle<LanesFrom<0, 2>>(vectors[i], vectors[i + 1]));
      dealt[(kCount + i) / 2] = opaque(shuffle<LanesFrom<1, 2>>(vectors[i], vectors[i + 1]));
    }
    NYBBLE_UNROLL
    for (int i = 0; i < kCount; ++i) vectors[i] = dealt[i];
  }
}

// A block of kBits a weight has as many words.
template <int kBits, int kWays, bool kIsWhole>
NYBBLE_INLINE void read_span(const std::byte* from, const SpanCodes& codes, Words* words) {
  NYBBLE_UNROLL
  for (int i = 0; i < kBits; ++i) {
    const auto* const line = reinterpret_cast<const uint8_t*>(from) + i * kVectorBytes;
    const int64_t count = std::clamp<int64_t>(codes.last_bytes - i * kVectorBytes, 0, kVectorBytes);
    const Bytes bytes = kIsWhole ? load(line) : load_first(line, static_cast<int>(count));
    __builtin_prefetch(line + codes.ahead);
    words[i] = opaque(as<Words>(shuffle<DealBytes<kWays>>(bytes, bytes)));
  }
  deal_to_lanes<kBits>(words);
}

// Takes the spans of one column in turn.
template <WordLayout kLayout, class Fixed, int kRows>
class ColumnSums {
 public:
  NYBBLE_INLINE ColumnSums(const SpanStrip& job, const QuadMaker<kLayout>& maker, int64_t column)
      : job_(job),
        maker_(maker),
        values_(job.values.data + column * job.values.stride),
        high_bits_(job.high_bits.data + column * job.high_bits.stride),
        place_(column * job.parts) {}

  template <bool kIsWhole>
  NYBBLE_INLINE void add_span() {
    Words quads[kQuads];
    unpack<kIsWhole>(quads);
    Floats scales[kParts];
    Floats biases[kParts] = {};
    read_numbers<kIsWhole>(job_.scales, scales);
    if (job_.biases != nullptr) read_numbers<kIsWhole>(job_.biases, biases);
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const uint32_t* const row = activations_ + r * job_.row_stride;
      totals_[r] += multiply(row, quads, scales, biases);
      if (Fixed::kExact && row[Fixed::kRepeatsWord * kWidth] != 0) [[unlikely]]
        totals_[r] += multiply(row + job_.remainders, quads, scales, biases);
    }
    values_ += kBits * kVectorBytes;
    high_bits_ += kHighBits * kVectorBytes;
    place_ += kParts * kWidth;
    activations_ += Fixed::kWords * kWidth;
  }

  NYBBLE_INLINE void store_to(float* out) const {
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) out[r * job_.total_stride] = sum_lanes(totals_[r]);
  }

 private:
  static constexpr int kBits = kLayout.bits;
  static constexpr int kHighBits = kLayout.high_bits;
  static constexpr int kParts = Fixed::kParts;

  template <bool kIsWhole>
  NYBBLE_INLINE void unpack(Words* quads) const {
    Words low[kBits];
    Words high[std::max(kHighBits, 1)];
    read_span<kBits, kLayout.spacing() * kBits / 8, kIsWhole>(values_, job_.values, low);
    NYBBLE_UNROLL
    for (Words& word : low) word = maker_.flipped(word);
    if constexpr (kHighBits > 0) {
      read_span<kHighBits, 1, kIsWhole>(high_bits_, job_.high_bits, high);
      NYBBLE_UNROLL
      for (Words& word : high) word = maker_.flipped(word);
    }
    NYBBLE_UNROLL
    for (int q = 0; q < kQuads; ++q) quads[q] = maker_.quad(low[q * kBits / 8], high, q);
  }

  // Those of the next column may not be finite, so they must not meet our zeros.
  template <bool kIsWhole>
  NYBBLE_INLINE void read_numbers(const float* numbers, Floats* parts) const {
    NYBBLE_UNROLL
    for (int i = 0; i < kParts; ++i) {
      const float* const from = numbers + place_ + i * kWidth;
      const int64_t count = std::clamp<int64_t>(job_.last_parts - i * kWidth, 0, kWidth);
      parts[i] = kIsWhole ? load(from) : load_first(from, static_cast<int>(count));
    }
    deal_to_lanes<kParts>(parts);
  }

  NYBBLE_INLINE static Floats multiply(const uint32_t* row, const Words* quads,
                                       const Floats* scales, const Floats* biases) {
    // A lone sum of byte dots would wait for itself.
    constexpr int kChains = kRows * Fixed::kLimbs * kParts == 1 ? 2 : 1;
    const auto word = [&](int index)
                          __attribute__((always_inline)) { return load(row + index * kWidth); };
    Floats total = -Floats{};
    NYBBLE_UNROLL
    for (int part = 0; part < kParts; ++part) {
      Words sums[kChains][Fixed::kLimbs] = {};
      NYBBLE_UNROLL
      for (int i = 0; i < Fixed::kPartSteps; ++i) {
        const int step = part * Fixed::kPartSteps + i;
        NYBBLE_UNROLL
        for (int l = 0; l < Fixed::kLimbs; ++l) {
          Words& sum = sums[i % kChains][l];
          if (Fixed::kCorrects && i == 0) sum = word(Fixed::correction_word(l, part));
          sum = in_order(
              Fixed::add(sum, Fixed::weights_of(quads, step), word(Fixed::limb_word(l, step))));
        }
      }
      if constexpr (kChains > 1) sums[0][0] += sums[1][0];
      total = multiply_add(as<Floats>(word(Fixed::sum_word(part))), biases[part], total);
      total = multiply_add(Fixed::value_of(sums[0]) * as<Floats>(word(Fixed::kStepWord)),
                           scales[part], total);
    }
    return total;
  }

  const SpanStrip& job_;
  const QuadMaker<kLayout>& maker_;
  const std::byte* values_;
  const std::byte* high_bits_;
  int64_t place_;
  const uint32_t* activations_ = job_.activations;
  Floats totals_[kRows] = {};
};

template <WordLayout kLayout, class Fixed, int kRows>
void multiply(const SpanStrip& shared) {
  const SpanStrip job = shared;  // Stores cannot alias a copy.
  const QuadMaker<kLayout> maker(*job.format, Fixed::kSign);
  for (int64_t column = 0; column < job.columns; ++column) {
    ColumnSums<kLayout, Fixed, kRows> sums(job, maker, column);
    for (int64_t span = 0; span < job.whole_spans; ++span) sums.template add_span<true>();
    if (job.last_parts > 0) sums.template add_span<false>();
    sums.store_to(job.totals + column);
  }
}

template <WordLayout kLayout, bool kExact, bool kSplits>
consteval SpanKernels kernels_of() {
  using Fixed = FixedPointFor<kLayout, kExact, kSplits>;
  return {.parts = Fixed::kParts,
          .arrange = Fixed::Rounder::template arrange<true>,
          .multiply = {multiply<kLayout, Fixed, 1>, multiply<kLayout, Fixed, 2>,
                       multiply<kLayout, Fixed, 3>, multiply<kLayout, Fixed, 4>}};
}

template <bool kGains>
const SpanKernels* kernels_if(IntegerChoice choice) {
  if constexpr (kGains) {
    static constexpr auto kAll = for_each_layout([]<WordLayout kLayout>() {
      return std::array{kernels_of<kLayout, false, false>(), kernels_of<kLayout, false, true>(),
                        kernels_of<kLayout, true, false>(), kernels_of<kLayout, true, true>()};
    });
    return &kAll[choice.layout][choice.variant()];
  }
  return nullptr;
}

}  // namespace

const SpanKernels* span_kernels(IntegerChoice choice) {
  return kernels_if < kHasByteDots && kVectorBytes == 64 > (choice);
}

NYBBLE_SIMD_END
