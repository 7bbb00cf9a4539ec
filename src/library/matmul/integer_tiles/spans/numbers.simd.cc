#include "library/matmul/integer_tiles/spans/kernels.h"
#include "library/matmul/operands/byte_planes.h"

NYBBLE_SIMD_BEGIN
namespace {

struct WideFloats {
  static constexpr bool kHasFactor = false;

  NYBBLE_INLINE WideFloats(const std::byte* from, const Codes& /*codes*/) : from(from) {}
  NYBBLE_INLINE Floats plane(int /*p*/) const { return load_as<Floats>(from); }

  const std::byte* from;
};

template <class Format>
NYBBLE_INLINE Floats take_vector(const std::byte*& from, const NumberPace& pace, const Codes& codes,
                                 bool may_repeat) {
  __builtin_prefetch(from + pace.ahead);
  Floats numbers = Format(std::exchange(from, from + pace.step), codes).plane(0);
  if (Format::kHasFactor) numbers *= codes.factor;
  if (!may_repeat) return numbers;
  float lanes[kWidth];
  store(lanes, numbers);
  return look_up_floats<kWidth>(lanes, lane_numbers<int32_t>() >> pace.shift);
}

template <ElementType kType, class Format, bool kHasOuter>
void spread(const NumberPace& shared_pace, const std::byte* numbers,
            const NumberPace& shared_outer_pace, const std::byte* outer, int64_t count,
            float* out) {
  const NumberPace pace = shared_pace;  // Stores cannot alias a copy.
  const NumberPace outer_pace = shared_outer_pace;
  const Codes codes = Format::kHasFactor ? codes_of(kType) : Codes();
  for (const float* const end = out + count; out < end; out += kWidth) {
    const Floats own = take_vector<Format>(numbers, pace, codes, !kHasOuter);
    store(out, kHasOuter ? own * take_vector<HalfFloats>(outer, outer_pace, codes, true) : own);
  }
}

template <ElementType kType, class Format>
Spread either(bool has_outer) {
  return has_outer ? spread<kType, Format, true> : spread<kType, Format, false>;
}

}  // namespace

Spread spread_for(ElementType type, bool has_outer) {
  using enum ElementType;
  // clang-format off
  switch (type) {
    case F32: return either<F32, WideFloats>(has_outer);
    case F16: return either<F16, HalfFloats>(has_outer);
    case BF16: return either<BF16, BrainFloats>(has_outer);
    case F8E4M3FN: return either<F8E4M3FN, SmallFloats<8>>(has_outer);
    case F8E8M0FNU: return either<F8E8M0FNU, PowersOfTwo>(has_outer);
    case I8: return either<I8, WholeIntegers<int8_t>>(has_outer);
    case U8: return either<U8, WholeIntegers<uint8_t>>(has_outer);
    case U4: return either<U4, PackedIntegers<4, false>>(has_outer);
    default: return nullptr;
  }
  // clang-format on
}

NYBBLE_SIMD_END
