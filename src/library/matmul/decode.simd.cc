#include "library/matmul/decode.h"

#include <algorithm>
#include <array>

#include "library/matmul/chunk_formats.h"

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

template <class Format>
void decode_as(const Run& run, float* out) {
  constexpr int kBits = Format::kBits;
  constexpr int kBytes = kChunk * kBits / 8;
  const Codes codes = Format::kHasFactor ? codes_of(run.type) : Codes();
  // Eight elements always fill whole bytes.
  int64_t skipped = kBits < 8 ? run.first % 8 : 0;
  const std::byte* from = run.data + (run.first - skipped) * kBits / 8;
  const int64_t prefetch = run.prefetch;
  for (int64_t left = run.count; left > 0; from += kBytes) {
    __builtin_prefetch(from + prefetch);
    if (skipped == 0 && left >= kChunk) [[likely]] {
      decode_chunk<Format>(from, codes, out);
      out += kChunk;
      left -= kChunk;
      continue;
    }
    const int64_t taken = std::min(left, kChunk - skipped);
    std::array<std::byte, kBytes> padded{};
    std::array<float, kChunk> decoded;
    std::memcpy(padded.data(), from, ((skipped + taken) * kBits + 7) / 8);
    decode_chunk<Format>(padded.data(), codes, decoded.data());
    std::memcpy(out, decoded.data() + skipped, taken * sizeof(float));
    out += taken;
    left -= taken;
    skipped = 0;
  }
}

// For the rare floats of 8 bits that f16 cannot stand in for.
void decode_rare_floats(const Run& run, float* out) {
  const FloatFormat& format = info(run.type).format;
  const uint32_t top_exponent = 0x7f >> format.mantissa_bits << format.mantissa_bits;
  const float least_normal = as<float>((128U - format.bias) << 23);
  for (int64_t i = 0; i < run.count; i += kWidth) {
    const int count = std::min<int64_t>(run.count - i, kWidth);
    std::array<std::byte, kWidth> bytes{};
    std::memcpy(bytes.data(), run.data + run.first + i, count);
    const Words codes = as<Words>(load_widened<uint8_t>(bytes.data()));
    const Words digits = (codes & 0x7f) << (23 - format.mantissa_bits);
    const Floats normal = as<Floats>(digits + ((127U - format.bias) << 23));
    Words bits = as<Words>(normal < least_normal ? normal + normal - least_normal : normal);
    if (format.specials == Specials::Ieee) {
      bits = (codes & 0x7f) >= top_exponent ? digits | 0x7f800000 : bits;
    } else {
      bits = codes == 0x80 ? splat(0x7fc00000U) : bits;
    }
    store_first(out + i, as<Floats>(bits | (codes & 0x80) << 24), count);
  }
}

template <GroupOp kOp, class V>
NYBBLE_INLINE V apply(V value, V number) {
  if constexpr (kOp == GroupOp::Subtract) return value - number;
  if constexpr (kOp == GroupOp::Multiply) return value * number;
  return value + number;
}

template <GroupOp kOp>
void apply_all(const GroupNumbers& groups, float* values, int64_t count) {
  const float* number = groups.numbers;
  const int64_t group = groups.group;
  int64_t i = 0;
  if (group == 1) {
    for (; i + kWidth <= count; i += kWidth) {
      store(values + i, apply<kOp>(load(values + i), load(number + i)));
    }
    for (; i < count; ++i) values[i] = apply<kOp>(values[i], number[i]);
    return;
  }
  for (int64_t end = groups.first_group; i < count; end += group, ++number) {
    end = std::min(end, count);
    const Floats same = splat(*number);
    for (; i + kWidth <= end; i += kWidth) store(values + i, apply<kOp>(load(values + i), same));
    if (i < end) {
      store_first(values + i, apply<kOp>(load_first(values + i, end - i), same), end - i);
      i = end;
    }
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

void decode_narrow(const Run& run, float* out) {
  using enum ElementType;
  // clang-format off
  switch (run.type) {
    case I1: return decode_as<PackedIntegers<1, true>>(run, out);
    case I2: return decode_as<PackedIntegers<2, true>>(run, out);
    case I4: return decode_as<PackedIntegers<4, true>>(run, out);
    case U1: return decode_as<PackedIntegers<1, false>>(run, out);
    case U2: return decode_as<PackedIntegers<2, false>>(run, out);
    case U4: return decode_as<PackedIntegers<4, false>>(run, out);
    case I8: return decode_as<WholeIntegers<int8_t>>(run, out);
    case Bool:
    case U8: return decode_as<WholeIntegers<uint8_t>>(run, out);
    case I16: return decode_as<WholeIntegers<int16_t>>(run, out);
    case U16: return decode_as<WholeIntegers<uint16_t>>(run, out);
    case BF16: return decode_as<BrainFloats>(run, out);
    case F16: return decode_as<HalfFloats>(run, out);
    case F8E8M0FNU: return decode_as<PowersOfTwo>(run, out);
    case F4E2M1FN: return decode_as<SmallFloats<4>>(run, out);
    case F6E2M3FN:
    case F6E3M2FN: return decode_as<SmallFloats<6>>(run, out);
    default: break;
  }
  // clang-format on
  if (codes_of(run.type).fits_f16) return decode_as<SmallFloats<8>>(run, out);
  decode_rare_floats(run, out);
}

void apply_to_groups(GroupOp op, const GroupNumbers& groups, float* values, int64_t count) {
  if (op == GroupOp::Subtract) return apply_all<GroupOp::Subtract>(groups, values, count);
  if (op == GroupOp::Multiply) return apply_all<GroupOp::Multiply>(groups, values, count);
  apply_all<GroupOp::Add>(groups, values, count);
}

void transpose_block(const Transposition& block, int element_bytes) {
  if (element_bytes == 4) return transpose_squares<float>(block);
  transpose_squares<double>(block);
}

NYBBLE_SIMD_END
