#include "kernel/code/lane_ops.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/error.h"

namespace nybble::kernel {
namespace {

// Integers are held unsigned, so that they wrap.
using U32 = uint32_t;
using U64 = uint64_t;

template <class T>
constexpr auto as_signed(T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_signed_t<T>>(value);
  } else {
    return value;
  }
}

constexpr U32 mask(bool condition) { return condition ? ~0U : 0U; }

template <class F, class R, class... Args>
struct Lanewise {
  template <size_t... I>
  [[gnu::always_inline]] static void chunk(int first, int count, R* __restrict result,
                                           const void* const* operands,
                                           std::index_sequence<I...> /*unused*/) {
    for (int lane = 0; lane < count; ++lane) {
      result[first + lane] = F()(static_cast<const Args*>(operands[I])[first + lane]...);
    }
  }

  template <int Chunk>
  [[gnu::always_inline]] static void run(void* result, const void* a, const void* b, const void* c,
                                         int lanes) {
    const void* const operands[] = {a, b, c};
#if defined(__clang__)
#pragma clang loop unroll(disable) vectorize(disable)
#endif
    for (int first = 0; first < (Chunk == 1 ? 1 : lanes); first += Chunk) {
      chunk(first, Chunk, static_cast<R*>(result), operands, std::index_sequence_for<Args...>());
    }
  }

  static void portable(void* result, const void* a, const void* b, const void* c, int lanes) {
    run<kLaneChunk>(result, a, b, c, lanes);
  }

#if defined(__x86_64__)
  template <int Chunk>
  [[gnu::target("avx2,fma")]] static void avx2(void* result, const void* a, const void* b,
                                               const void* c, int lanes) {
    run<Chunk>(result, a, b, c, lanes);
  }
#endif

  static LaneOp choose([[maybe_unused]] int lanes) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      return lanes == 1 ? avx2<1> : avx2<kLaneChunk>;
    }
#endif
    return portable;
  }
};

// Picks the instance of a generic lambda for the operands' type.
struct Chooser {
  Type type;
  int lanes;

  template <class T, class F>
  LaneOp typed(F function) const {
    if constexpr (std::is_invocable_v<F, T>) {
      return Lanewise<F, decltype(function(T())), T>::choose(lanes);
    } else if constexpr (std::is_invocable_v<F, T, T>) {
      return Lanewise<F, decltype(function(T(), T())), T, T>::choose(lanes);
    } else {
      return Lanewise<F, T, T, T, T>::choose(lanes);
    }
  }
  LaneOp integers(auto f) const { return type == Type::I64 ? typed<U64>(f) : typed<U32>(f); }
  LaneOp floats(auto f) const { return type == Type::F64 ? typed<double>(f) : typed<float>(f); }
  LaneOp numbers(auto f) const { return is_float(type) ? floats(f) : integers(f); }
};

template <class To, bool Signed>
struct Converter {
  template <class From>
  To operator()(From x) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Target = std::conditional_t<Signed, std::make_signed_t<To>, To>;
      constexpr auto kLeast = static_cast<From>(std::numeric_limits<Target>::min());
      constexpr auto kPastMost =
          static_cast<From>((std::numeric_limits<Target>::max() >> 1) + 1) * 2;
      return static_cast<Target>(x >= kLeast && x < kPastMost ? x : From{0});
    } else if constexpr (Signed) {
      return static_cast<To>(as_signed(x));
    } else {
      return static_cast<To>(x);
    }
  }
};

template <class To>
LaneOp conversion(const Chooser& from, bool is_signed) {
  if (from.type == Type::Mask) return from.typed<U32>([](U32 x) { return static_cast<To>(x & 1); });
  return is_signed ? from.numbers(Converter<To, true>()) : from.numbers(Converter<To, false>());
}

LaneOp conversion(const Chooser& from, Type to, bool is_signed) {
  if (to == Type::I32) return conversion<U32>(from, is_signed);
  if (to == Type::I64) return conversion<U64>(from, is_signed);
  return to == Type::F32 ? conversion<float>(from, is_signed) : conversion<double>(from, is_signed);
}

template <class T>
LaneOp selection(int lanes) {
  using Select = decltype([](U32 condition, T a, T b) { return condition != 0 ? a : b; });
  return Lanewise<Select, T, U32, T, T>::choose(lanes);
}

// Lanes past the last hold anything, and must not trap.
template <class T>
constexpr bool divides(T a, T b) {
  return b != 0 &&
         (b != T(-1) || as_signed(a) != std::numeric_limits<decltype(as_signed(a))>::min());
}

template <class T>
constexpr T amount(T shift) {
  return shift & (8 * sizeof(T) - 1);
}

}  // namespace

float half_to_float(uint32_t bits) {
  const U32 magnitude = (bits & 0x7fff) << 13;
  const float scaled = std::bit_cast<float>(magnitude) * 0x1p112F;
  const U32 special = magnitude | 0x7f800000 | (magnitude > 0x0f800000 ? 0x400000 : 0);
  return std::bit_cast<float>((magnitude >= 0x0f800000 ? special : std::bit_cast<U32>(scaled)) |
                              (bits & 0x8000) << 16);
}

uint32_t float_to_half(float value) {
  const U32 bits = std::bit_cast<U32>(value);
  const U32 magnitude = bits & 0x7fffffff;
  // Adding 0.5 leaves a subnormal's rounded digits at the bottom of the mantissa.
  const U32 subnormal = std::bit_cast<U32>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const U32 normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const U32 special = magnitude > 0x7f800000 ? 0x7e00 | (magnitude >> 13 & 0x3ff) : 0x7c00;
  const U32 finite = magnitude < 0x38800000 ? subnormal : normal;
  return (magnitude >= 0x47800000 ? special : finite) | (bits >> 16 & 0x8000);
}

LaneOp lane_op(Prim prim, Type result, Type operand, int lanes) {
  const Chooser on{operand, lanes};
  // clang-format off
  switch (prim) {
    case Prim::Add: return on.numbers([](auto a, auto b) { return a + b; });
    case Prim::Sub: return on.numbers([](auto a, auto b) { return a - b; });
    case Prim::Mul: return on.numbers([](auto a, auto b) { return a * b; });
    case Prim::Div:
      if (is_float(operand)) return on.floats([](auto a, auto b) { return a / b; });
      return on.integers([]<class T>(T a, T b) -> T { return divides(a, b) ? as_signed(a) / as_signed(b) : 0; });
    case Prim::Rem: return on.integers([]<class T>(T a, T b) -> T { return divides(a, b) ? as_signed(a) % as_signed(b) : 0; });
    case Prim::DivUnsigned: return on.integers([](auto a, auto b) { return b != 0 ? a / b : 0; });
    case Prim::RemUnsigned: return on.integers([](auto a, auto b) { return b != 0 ? a % b : 0; });
    case Prim::Min: return on.numbers([](auto a, auto b) { return as_signed(a) < as_signed(b) ? a : b; });
    case Prim::Max: return on.numbers([](auto a, auto b) { return as_signed(a) > as_signed(b) ? a : b; });
    case Prim::Fma: return on.floats([](auto a, auto b, auto c) { return std::fma(a, b, c); });
    case Prim::Sqrt: return on.floats([](auto a) { return std::sqrt(a); });
    case Prim::Floor: return on.floats([](auto a) { return std::floor(a); });
    case Prim::Ceil: return on.floats([](auto a) { return std::ceil(a); });
    case Prim::Trunc: return on.floats([](auto a) { return std::trunc(a); });
    case Prim::RoundEven: return on.floats([](auto a) { return std::rint(a); });
    case Prim::And: return on.integers([](auto a, auto b) { return a & b; });
    case Prim::Or: return on.integers([](auto a, auto b) { return a | b; });
    case Prim::Xor: return on.integers([](auto a, auto b) { return a ^ b; });
    case Prim::Shl: return on.integers([](auto a, auto b) { return a << amount(b); });
    case Prim::ShrSigned: return on.integers([]<class T>(T a, T b) -> T { return as_signed(a) >> amount(b); });
    case Prim::ShrUnsigned: return on.integers([](auto a, auto b) { return a >> amount(b); });
    case Prim::Popcount: return on.integers([]<class T>(T a) -> T { return std::popcount(a); });
    case Prim::CountLeadingZeros: return on.integers([]<class T>(T a) -> T { return std::countl_zero(a); });
    case Prim::Equal: return on.numbers([](auto a, auto b) { return mask(a == b); });
    case Prim::NotEqual: return on.numbers([](auto a, auto b) { return mask(a != b); });
    case Prim::Less: return on.numbers([](auto a, auto b) { return mask(as_signed(a) < as_signed(b)); });
    case Prim::LessEqual: return on.numbers([](auto a, auto b) { return mask(as_signed(a) <= as_signed(b)); });
    case Prim::LessUnsigned: return on.integers([](auto a, auto b) { return mask(a < b); });
    case Prim::Select: return lane_bytes(result) == 8 ? selection<U64>(lanes) : selection<U32>(lanes);
    case Prim::Convert: return conversion(on, result, true);
    case Prim::ConvertUnsigned: return conversion(on, result, false);
    case Prim::Bitcast: return Chooser{lane_bytes(result) == 8 ? Type::I64 : Type::I32, lanes}.integers([](auto a) { return a; });
    case Prim::HalfToFloat: return on.typed<U32>([](U32 a) { return half_to_float(a); });
    case Prim::FloatToHalf: return on.typed<float>([](float a) { return float_to_half(a); });
    default: internal_error("primitive {} is not lanewise", static_cast<int>(prim));
  }
  // clang-format on
}

}  // namespace nybble::kernel
