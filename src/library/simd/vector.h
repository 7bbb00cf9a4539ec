// The vectors of a *.simd.cc file: the compilers' own vector types, with their operators, ?: and
// __builtin_shufflevector, and the few things that those cannot say.
//
//   #include "library/simd/vector.h"
//   NYBBLE_SIMD_BEGIN
//   void negate(float* values, int64_t count) { ... store(values + i, -load(values + i)); ... }
//   NYBBLE_SIMD_END
//
// Only the code between the two macros may use the instruction set, so the linker can never pick
// an AVX copy of a shared inline function. Hence: include nothing between them, and pass no vector
// by value to a function from outside (std::min, std::bit_cast).
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "library/simd/isa.h"

#if defined(__x86_64__)
#if defined(NYBBLE_AVX2) || defined(NYBBLE_AVX512)
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// clang-format off
#if defined(NYBBLE_BF16)
#define NYBBLE_ISA avx512_bf16
#define NYBBLE_VECTOR_BYTES 64
#define NYBBLE_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512bf16"
#elif defined(NYBBLE_VNNI)
#define NYBBLE_ISA avx512_vnni
#define NYBBLE_VECTOR_BYTES 64
#define NYBBLE_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni"
#elif defined(NYBBLE_AVX512)
#define NYBBLE_ISA avx512
#define NYBBLE_VECTOR_BYTES 64
#define NYBBLE_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl"
#elif defined(NYBBLE_AVX2)
#define NYBBLE_ISA avx2
#define NYBBLE_VECTOR_BYTES 32
#define NYBBLE_FEATURES "avx2,fma,f16c,bmi,bmi2,popcnt"
#elif defined(NYBBLE_I8MM)
#define NYBBLE_ISA neon_i8mm
#define NYBBLE_VECTOR_BYTES 16
#define NYBBLE_FEATURES "arch=armv8.2-a+dotprod+i8mm"
#elif defined(NYBBLE_DOT)
#define NYBBLE_ISA neon_dot
#define NYBBLE_VECTOR_BYTES 16
#define NYBBLE_FEATURES "arch=armv8.2-a+dotprod"
#else
#define NYBBLE_ISA baseline
#define NYBBLE_VECTOR_BYTES 16
#endif

#define NYBBLE_PRAGMA(...) _Pragma(#__VA_ARGS__)
#if !defined(NYBBLE_FEATURES)
#define NYBBLE_PUSH_FEATURES(features)
#define NYBBLE_POP_FEATURES
#elif defined(__clang__)
#define NYBBLE_PUSH_FEATURES(features) \
  NYBBLE_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define NYBBLE_POP_FEATURES NYBBLE_PRAGMA(clang attribute pop)
#else
#define NYBBLE_PUSH_FEATURES(features) \
  NYBBLE_PRAGMA(GCC push_options) NYBBLE_PRAGMA(GCC target(features))
#define NYBBLE_POP_FEATURES NYBBLE_PRAGMA(GCC pop_options)
#endif

#define NYBBLE_SIMD_BEGIN NYBBLE_PUSH_FEATURES(NYBBLE_FEATURES) namespace nybble::library::NYBBLE_ISA {
#define NYBBLE_SIMD_END } NYBBLE_POP_FEATURES
#if defined(NYBBLE_SANITIZED)  // With a check on each access, unrolled code takes minutes to compile.
#define NYBBLE_INLINE inline
#define NYBBLE_UNROLL
#else
#define NYBBLE_INLINE [[gnu::always_inline]] inline
// Before a loop of constant length, so that the arrays that it indexes can live in registers.
#define NYBBLE_UNROLL NYBBLE_PRAGMA(GCC unroll 64)
#endif
// clang-format on

NYBBLE_SIMD_BEGIN

constexpr int kVectorBytes = NYBBLE_VECTOR_BYTES;
#if defined(NYBBLE_AVX512) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

#if defined(NYBBLE_FEATURES) || defined(__aarch64__)
constexpr bool kHasFusedMultiplyAdd = true;
#else
constexpr bool kHasFusedMultiplyAdd = false;
#endif

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T, int N = kLanes<T>>
using Vec = typename VectorOf<T, N>::Type;

template <class V>
using LaneOf = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(LaneOf<V>);

// The same bits as another type.
template <class To, class From>
NYBBLE_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

// Each lane's value as a T.
template <class T, class V>
NYBBLE_INLINE Vec<T, kLanesOf<V>> convert(V v) {
  return __builtin_convertvector(v, Vec<T, kLanesOf<V>>);
}

template <class T>
NYBBLE_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // Unlike a sum, this keeps -0.
}

// The same vector, of which the compiler knows nothing. This keeps it from recomputing a shared
// value in several ways, each with constants of its own.
template <class V>
NYBBLE_INLINE V opaque(V v) {
#if defined(__x86_64__)
  asm("" : "+v"(v));
#endif
  return v;
}

// The same, and these stay in the order in which they are written.
template <class V>
NYBBLE_INLINE V in_order(V v) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(v));
#endif
  return v;
}

// The same for an address or a stride. It keeps several addresses as one base and a stride, where
// the compiler would hoist each, and spill them.
template <class T>
NYBBLE_INLINE T opaque_scalar(T x) {
  asm("" : "+r"(x));
  return x;
}

// Loads and stores need no alignment.
template <class V>
NYBBLE_INLINE V load_as(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof(V));
  return v;
}

template <class T>
NYBBLE_INLINE Vec<T> load(const T* from) {
  return load_as<Vec<T>>(from);
}

template <class V>
NYBBLE_INLINE void store(void* to, V v) {
  std::memcpy(to, &v, sizeof(V));
}

// Word `index` in every lane, for a constant index. The four words around it must be readable: Arm
// multiplies by a lane of a register, so one load serves them all.
NYBBLE_INLINE Vec<uint32_t> splat_word(const uint32_t* words, int index) {
#if defined(NYBBLE_DOT)
  return splat(load(words + index / 4 * 4)[index % 4]);
#else
  return splat(words[index]);
#endif
}

// 0, 1, 2, ...
template <class T>
NYBBLE_INLINE Vec<T> lane_numbers() {
  Vec<T> v{};
  NYBBLE_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) v[i] = i;
  return v;
}

// These touch only the first `count` lanes in memory, from none to all. The others load as zero.
template <class T>
NYBBLE_INLINE Vec<T> load_first(const T* from, int count) {
#if defined(NYBBLE_AVX512)
  const uint64_t bytes = _bzhi_u64(~0ULL, count * sizeof(T));
  return as<Vec<T>>(_mm512_maskz_loadu_epi8(bytes, from));
#else
#if defined(NYBBLE_AVX2)
  if constexpr (sizeof(T) >= 4) {
    const auto words = lane_numbers<int32_t>() < count * static_cast<int>(sizeof(T) / 4);
    return as<Vec<T>>(_mm256_maskload_ps(reinterpret_cast<const float*>(from), as<__m256i>(words)));
  }
#endif
  T lanes[kLanes<T>] = {};
  NYBBLE_UNROLL
  for (int i = 0; i < kLanes<T>; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return load(lanes);
#endif
}

template <class T>
NYBBLE_INLINE void store_first(T* to, Vec<std::type_identity_t<T>> v, int count) {
#if defined(NYBBLE_AVX512)
  _mm512_mask_storeu_epi8(to, _bzhi_u64(~0ULL, count * sizeof(T)), as<__m512i>(v));
#else
  // AVX2 has masked stores, but AMD's take some forty micro-operations.
  T lanes[kLanes<T>];
  store(lanes, v);
  int done = 0;
  NYBBLE_UNROLL
  for (int piece = kLanes<T>; piece > 0; piece /= 2) {
    if ((count & piece) == 0) continue;
    std::memcpy(to + done, lanes + done, piece * sizeof(T));
    done += piece;
  }
#endif
}

// The same, where `left` lanes remain, which may be more than all or fewer than none.
template <class T>
NYBBLE_INLINE Vec<T> load_some(const T* from, int64_t left) {
  return left >= kLanes<T> ? load(from) : load_first(from, left > 0 ? static_cast<int>(left) : 0);
}

template <class T>
NYBBLE_INLINE void store_some(T* to, Vec<std::type_identity_t<T>> v, int64_t left) {
  left >= kLanes<T> ? store(to, v) : store_first(to, v, left > 0 ? static_cast<int>(left) : 0);
}

// a * b + c. Floats round once, but for SSE2, which has no such instruction.
template <class V>
NYBBLE_INLINE V multiply_add(V a, V b, V c) {
  [[maybe_unused]] constexpr bool kFloat = std::is_same_v<V, Vec<float>>;
  [[maybe_unused]] constexpr bool kDouble = std::is_same_v<V, Vec<double>>;
#if defined(NYBBLE_AVX512)
  if constexpr (kFloat) return _mm512_fmadd_ps(a, b, c);
  if constexpr (kDouble) return _mm512_fmadd_pd(a, b, c);
#elif defined(NYBBLE_AVX2)
  if constexpr (kFloat) return _mm256_fmadd_ps(a, b, c);
  if constexpr (kDouble) return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (kFloat) return vfmaq_f32(c, a, b);
  if constexpr (kDouble) return vfmaq_f64(c, a, b);
#endif
  return a * b + c;
}

// Lane i of the result is lane Pick::lane(i) of a followed by b, for a constexpr function.
template <class Pick, class V, int... I>
NYBBLE_INLINE auto shuffle(V a, V b, std::integer_sequence<int, I...>) {
  return __builtin_shufflevector(a, b, Pick::lane(I)...);
}

template <class Pick, int N = 0, class V>
NYBBLE_INLINE auto shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_integer_sequence<int, N == 0 ? kLanesOf<V> : N>());
}

template <int kFirst, int kStep = 1>
struct LanesFrom {
  static constexpr int lane(int i) { return kFirst + i * kStep; }
};

template <class V>
NYBBLE_INLINE auto lower_half(V v) {
  return shuffle<LanesFrom<0>, kLanesOf<V> / 2>(v, v);
}

template <class V>
NYBBLE_INLINE auto upper_half(V v) {
  return shuffle<LanesFrom<kLanesOf<V> / 2>, kLanesOf<V> / 2>(v, v);
}

template <class V>
NYBBLE_INLINE auto join(V low, V high) {
  return shuffle<LanesFrom<0>, 2 * kLanesOf<V>>(low, high);
}

// Within each 16 bytes: the lower or the upper halves of two vectors V, lane by lane in turn.
template <class V, int kUpper>
struct Interleave {
  static constexpr int kRun = 16 / sizeof(LaneOf<V>);
  static constexpr int lane(int i) {
    return i % 2 * kLanesOf<V> + i / kRun * kRun + kUpper * kRun / 2 + i % kRun / 2;
  }
};

template <class V>
NYBBLE_INLINE Vec<uint32_t> interleave(V a, V b, int upper) {
  return as<Vec<uint32_t>>(upper == 0 ? shuffle<Interleave<V, 0>>(a, b)
                                      : shuffle<Interleave<V, 1>>(a, b));
}

// From runs of 16 bytes that start `stride` bytes apart.
template <class V>
NYBBLE_INLINE V load_runs(const void* from, int64_t stride) {
  if constexpr (sizeof(V) == 16) {
    return load_as<V>(from);
  } else {
    using Half = Vec<LaneOf<V>, kLanesOf<V> / 2>;
    const char* const upper = static_cast<const char*>(from) + stride * int64_t{sizeof(Half) / 16};
    return join(load_runs<Half>(from, stride), load_runs<Half>(upper, stride));
  }
}

template <class V>
NYBBLE_INLINE LaneOf<V> sum_lanes(V v) {
  if constexpr (kLanesOf<V> == 2) {
    return v[0] + v[1];
  } else {
    return sum_lanes(lower_half(v) + upper_half(v));
  }
}

// The even (or odd) runs of kRun lanes of two vectors of N lanes, in turn.
template <int N, int kRun, bool kOdd>
struct AlternateRuns {
  static constexpr int lane(int i) {
    const bool from_second = (i / kRun) % 2 == 1;
    return (from_second ? N + i - kRun : i) + (kOdd ? kRun : 0);
  }
};

// The sums of neighbouring runs of kRun lanes, from a and from b in turn.
template <int kRun, class V>
NYBBLE_INLINE V add_runs(V a, V b) {
  return shuffle<AlternateRuns<kLanesOf<V>, kRun, false>>(a, b) +
         shuffle<AlternateRuns<kLanesOf<V>, kRun, true>>(a, b);
}

// The sums of the lanes of four vectors, each added up in the same order.
template <class V>
NYBBLE_INLINE Vec<LaneOf<V>, 4> sum_lanes_of_four(const V* four) {
  constexpr int kCount = kLanesOf<V>;
  if constexpr (kCount == 2) {
    return Vec<LaneOf<V>, 4>{sum_lanes(four[0]), sum_lanes(four[1]), sum_lanes(four[2]),
                             sum_lanes(four[3])};
  } else if constexpr (kCount > 8) {
    Vec<LaneOf<V>, kCount / 2> halves[4];
    NYBBLE_UNROLL
    for (int i = 0; i < 4; ++i) halves[i] = lower_half(four[i]) + upper_half(four[i]);
    return sum_lanes_of_four(halves);
  } else {
    const V sums = add_runs<2>(add_runs<1>(four[0], four[1]), add_runs<1>(four[2], four[3]));
    if constexpr (kCount == 4) {
      return sums;
    } else {
      return lower_half(sums) + upper_half(sums);
    }
  }
}

// Transposes a square of as many vectors as each has lanes.
template <class V, int kRun = kLanesOf<V> / 2>
NYBBLE_INLINE void transpose(V* rows) {
  constexpr int kSide = kLanesOf<V>;
  NYBBLE_UNROLL
  for (int i = 0; i < kSide; ++i) {
    if ((i & kRun) != 0) continue;
    const V a = rows[i];
    const V b = rows[i + kRun];
    rows[i] = shuffle<AlternateRuns<kSide, kRun, false>>(a, b);
    rows[i + kRun] = shuffle<AlternateRuns<kSide, kRun, true>>(a, b);
  }
  if constexpr (kRun > 1) transpose<V, kRun / 2>(rows);
}

NYBBLE_SIMD_END
