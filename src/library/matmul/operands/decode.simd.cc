#include "library/matmul/operands/decode.h"

#include <algorithm>
#include <array>

#include "library/matmul/operands/chunk_formats.h"

NYBBLE_SIMD_BEGIN
namespace {

template <class Format>
NYBBLE_INLINE void decode_chunk(const std::byte* from, const Codes& codes, float* out) {
  const Format format(from, codes);
  NYBBLE_UNROLL
  for (int p = 0; p < Format::kPlanes; ++p) {
    store(out + p * kWidth, Format::kHasFactor ? format.plane(p) * codes.factor : format.plane(p));
  }
}

// Less than a chunk.
template <class Format>
void decode_part(const std::byte* from, int64_t skipped, int64_t count, const Codes& codes,
                 float* out) {
  if constexpr (Format::kBits >= 8 && !Format::kHasFactor) {
    // A plane of these reads only its own bytes.
    for (; count >= kWidth; count -= kWidth, from += kWidth * Format::kBits / 8, out += kWidth) {
      store(out, Format(from, codes).plane(0));
    }
    if (count == 0) return;
  }
  std::array<std::byte, kChunk * Format::kBits / 8> padded{};
  std::array<float, kChunk> decoded;
  std::memcpy(padded.data(), from, ((skipped + count) * Format::kBits + 7) / 8);
  decode_chunk<Format>(padded.data(), codes, decoded.data());
  std::memcpy(out, decoded.data() + skipped, count * sizeof(float));
}

template <class Format>
void decode_as(const Run& shared, const Codes& shared_codes, float* first_out, int64_t out_stride) {
  constexpr int kBits = Format::kBits;
  constexpr int kBytes = kChunk * kBits / 8;
  const Run run = shared;  // Stores cannot alias a copy.
  const Codes codes = shared_codes;
  for (int64_t line = 0; line < run.lines; ++line) {
    const int64_t first = run.first + line * run.stride;
    // Eight elements always fill whole bytes.
    const int64_t skipped = kBits < 8 ? first & 7 : 0;
    const std::byte* from = run.data + ((first - skipped) * kBits >> 3);
    float* out = first_out + line * out_stride;
    int64_t left = run.count;
    if (skipped != 0) {
      const int64_t taken = std::min(left, kChunk - skipped);
      decode_part<Format>(from, skipped, taken, shared_codes, out);
      from += kBytes;
      out += taken;
      left -= taken;
    }
    for (; left >= kChunk; left -= kChunk, from += kBytes, out += kChunk) {
      __builtin_prefetch(from + run.prefetch);
      decode_chunk<Format>(from, codes, out);
    }
    if (left == 0) continue;
    __builtin_prefetch(from + run.prefetch);
    decode_part<Format>(from, 0, left, shared_codes, out);
  }
}

template <GroupOp kOp, class V>
NYBBLE_INLINE V apply(V value, V number) {
  if constexpr (kOp == GroupOp::Subtract) return value - number;
  if constexpr (kOp == GroupOp::Multiply) return value * number;
  return value + number;
}

template <GroupOp kOp>
NYBBLE_INLINE void apply_to_line(const float* number, Grouping along, float* values,
                                 int64_t count) {
  int64_t i = 0;
  if (along.size == 1) {
    for (; i + kWidth <= count; i += kWidth) {
      store(values + i, apply<kOp>(load(values + i), load(number + i)));
    }
    for (; i < count; ++i) values[i] = apply<kOp>(values[i], number[i]);
    return;
  }
  for (int64_t end = along.first; i < count; end += along.size, ++number) {
    end = std::min(end, count);
    const Floats same = splat(*number);
    for (; i + kChunk <= end; i += kChunk) {
      NYBBLE_UNROLL
      for (int v = 0; v < kChunk; v += kWidth) {
        store(values + i + v, apply<kOp>(load(values + i + v), same));
      }
    }
    if (i == end) continue;
    for (; i + kWidth <= end; i += kWidth) store(values + i, apply<kOp>(load(values + i), same));
    if (i == end) continue;
    store_first(values + i, apply<kOp>(load_first(values + i, end - i), same), end - i);
    i = end;
  }
}

template <GroupOp kOp>
void apply_all(const GroupedBlock& shared) {
  const GroupedBlock block = shared;
  const float* numbers = block.numbers;
  for (int64_t line = 0, left = block.across.first; line < block.lines; ++line) {
    apply_to_line<kOp>(numbers, block.along, block.values + line * block.stride, block.count);
    if (--left > 0) continue;
    numbers += block.numbers_stride;
    left = block.across.size;
  }
}

template <class T>
void transpose_squares(const Transposition& block) {
  constexpr int kSide = kLanes<T>;
  const auto [in_data, in_stride, out_data, out_stride, rows, columns] = block;
  for (int64_t r = 0; r < rows; r += kSide) {
    for (int64_t c = 0; c < columns; c += kSide) {
      const T* in = static_cast<const T*>(in_data) + r * in_stride + c;
      T* out = static_cast<T*>(out_data) + c * out_stride + r;
      if (r + kSide > rows || c + kSide > columns) {
        for (int64_t i = 0; i < std::min<int64_t>(kSide, rows - r); ++i) {
          for (int64_t j = 0; j < std::min<int64_t>(kSide, columns - c); ++j) {
            std::memcpy(out + j * out_stride + i, in + i * in_stride + j, sizeof(T));
          }
        }
        continue;
      }
      Vec<T> square[kSide];
      NYBBLE_UNROLL
      for (int i = 0; i < kSide; ++i) square[i] = load(in + i * in_stride);
      transpose(square);
      NYBBLE_UNROLL
      for (int i = 0; i < kSide; ++i) store(out + i * out_stride, square[i]);
    }
  }
}

}  // namespace

void decode_narrow(const Run& run, float* out, int64_t out_stride) {
  static constexpr auto kAll =
      for_each_format([]<WeightFormat kFormat>() { return &decode_as<Decoder<kFormat>>; });
  const auto decode = kAll[row_of(*find_format(run.type, run.table != nullptr))];
  if (run.table != nullptr) return decode(run, codes_of(run.type, run.table), out, out_stride);
  decode(run, codes_of(run.type), out, out_stride);
}

void apply_to_groups(GroupOp op, const GroupedBlock& block) {
  if (op == GroupOp::Subtract) return apply_all<GroupOp::Subtract>(block);
  if (op == GroupOp::Multiply) return apply_all<GroupOp::Multiply>(block);
  apply_all<GroupOp::Add>(block);
}

void fold_zeros(const float* zeros, float taken, const float* scales, int64_t count,
                bool has_biases, float* biases) {
  for (int64_t i = 0; i < count; i += kWidth) {
    const int64_t left = count - i;
    const Floats zero = (zeros != nullptr ? load_some(zeros + i, left) : Floats{}) - taken;
    const Floats bias = has_biases ? load_some(biases + i, left) : Floats{};
    store_some(biases + i, bias - zero * load_some(scales + i, left), left);
  }
}

bool scale_sums(float* sums, int64_t step, int64_t count, double common, const double* factors) {
  int doubtful = 0;
  const auto scale = [&](float& sum, double factor) __attribute__((always_inline)) {
    const float size = __builtin_fabsf(sum);
    const int in_doubt =
        static_cast<int>(!(size < __builtin_inff())) |
        (static_cast<int>(size < 0x1p-110F) & static_cast<int>(__builtin_fabs(factor) > 4));
    const auto scaled = static_cast<float>(sum * factor);
    sum = in_doubt != 0 ? __builtin_nanf("") : scaled;
    doubtful |= in_doubt | static_cast<int>(!(__builtin_fabsf(scaled) < __builtin_inff()));
  };
  if (step == 1) {
    for (int64_t i = 0; i < count; ++i) scale(sums[i], common * factors[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) scale(sums[i * step], common * factors[i]);
  }
  return doubtful == 0;
}

void transpose_block(const Transposition& block, int element_bytes) {
  if (element_bytes == 4) return transpose_squares<float>(block);
  transpose_squares<double>(block);
}

NYBBLE_SIMD_END
