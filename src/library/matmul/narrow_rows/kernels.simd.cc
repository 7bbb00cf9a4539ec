#include "library/matmul/narrow_rows/kernels.h"

#include "library/matmul/operands/chunk_formats.h"

NYBBLE_SIMD_BEGIN
namespace {

constexpr int kStepVectors = kNarrowStep / kWidth;
constexpr int kColumns = 4;

// The other decoders read only the bytes of the planes that they are asked for.
template <WeightFormat kFormat>
using StepDecoder = std::conditional_t<kFormat.coding == Coding::SmallFloat,
                                       SmallFloats<8, kNarrowStep>, Decoder<kFormat>>;

template <class Format>
NYBBLE_INLINE void decode_step(const std::byte* from, const Codes& codes, Floats* planes) {
  const Format format(from, codes);
  NYBBLE_UNROLL
  for (int v = 0; v < kStepVectors; ++v)
    planes[v] = Format::kHasFactor ? format.plane(v) * codes.factor : format.plane(v);
}

template <class Format, int kRows>
void multiply_along_depth(const NarrowBlock& shared, int64_t row, Lookahead ahead) {
  const NarrowBlock job = shared;  // Stores cannot alias a copy.
  const Codes codes = *job.codes;
  constexpr int kBytes = Format::kBits / 8;
  // Rows take the registers that columns would.
  constexpr int kAtOnce = kRows * kColumns < kRegisters - 4 ? kColumns : kColumns / 2;
  const float* const lhs = job.lhs + row * job.lhs_stride;
  for (int64_t j = 0; j < job.columns; j += kColumns) {
    Floats sums[kRows][kColumns] = {};
    NYBBLE_UNROLL
    for (int first = 0; first < kColumns; first += kAtOnce) {
      const std::byte* columns[kAtOnce];
      NYBBLE_UNROLL
      for (int c = 0; c < kAtOnce; ++c)
        columns[c] = job.weights + std::min(j + first + c, job.columns - 1) * job.line_bytes;
      for (int64_t k = 0; k < job.depth; k += kNarrowStep) {
        NYBBLE_UNROLL
        for (int i = 0; i < kAtOnce * kNarrowStep * kBytes; i += 64) ahead.fetch<1>();
        NYBBLE_UNROLL
        for (int c = 0; c < kAtOnce; ++c) {
          Floats planes[kStepVectors];
          decode_step<Format>(columns[c] + k * kBytes, codes, planes);
          NYBBLE_UNROLL
          for (int i = 0; i < kStepVectors * kRows; ++i) {
            const int r = i % kRows;
            const Floats activations = load(lhs + r * job.lhs_stride + k + i / kRows * kWidth);
            sums[r][first + c] = multiply_add(planes[i / kRows], activations, sums[r][first + c]);
          }
        }
      }
    }
    NYBBLE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      using Four = Vec<float, kColumns>;
      const Four totals = sum_lanes_of_four(sums[r]);
      float* const out = job.out + (row + r) * job.out_stride + j;
      if (j + kColumns <= job.columns) {
        store(out, job.adds ? load_as<Four>(out) + totals : totals);
        continue;
      }
      for (int c = 0; j + c < job.columns; ++c) out[c] = job.adds ? out[c] + totals[c] : totals[c];
    }
  }
}

template <class Format, int kRows, int kSteps>
NYBBLE_INLINE void multiply_lines(const NarrowBlock& job, const Codes& codes, int64_t row,
                                  int64_t column, Lookahead& ahead) {
  constexpr int kStepBytes = kNarrowStep * Format::kBits / 8;
  const float* const lhs = job.lhs + row * job.lhs_stride;
  const std::byte* line = job.weights + column * (Format::kBits / 8);
  Floats sums[kRows][kSteps * kStepVectors] = {};
  const auto add_line = [&](int64_t k) __attribute__((always_inline)) {
    NYBBLE_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      Floats planes[kStepVectors];
      decode_step<Format>(line + step * kStepBytes, codes, planes);
      NYBBLE_UNROLL
      for (int i = 0; i < kStepVectors * kRows; ++i) {
        Floats& sum = sums[i / kStepVectors][step * kStepVectors + i % kStepVectors];
        sum = multiply_add(planes[i % kStepVectors],
                           splat(lhs[i / kStepVectors * job.lhs_stride + k]), sum);
      }
    }
    line += job.line_bytes;
  };
  constexpr int kLinesPerFetch = std::max(64 / (kSteps * kStepBytes), 1);
  int64_t k = 0;
  for (; k + kLinesPerFetch <= job.depth; k += kLinesPerFetch) {
    NYBBLE_UNROLL
    for (int i = 0; i < kSteps * kStepBytes; i += 64) ahead.fetch<1>();
    NYBBLE_UNROLL
    for (int i = 0; i < kLinesPerFetch; ++i) add_line(k + i);
  }
  for (; k < job.depth; ++k) add_line(k);
  NYBBLE_UNROLL
  for (int r = 0; r < kRows; ++r) {
    NYBBLE_UNROLL
    for (int v = 0; v < kSteps * kStepVectors; ++v) {
      float* const out = job.out + (row + r) * job.out_stride + column + v * kWidth;
      const Floats total = sums[r][v];
      store(out, job.adds ? load(out) + total : total);
    }
  }
}

template <class Format, int kRows>
void multiply_along_columns(const NarrowBlock& shared, int64_t row, Lookahead ahead) {
  const NarrowBlock job = shared;
  const Codes codes = *job.codes;
  // Eight sums hide the latency of a multiply-add.
  constexpr int kSteps = std::clamp(8 / (kRows * kStepVectors), 1, 4);
  int64_t j = 0;
  for (; j + kSteps * kNarrowStep <= job.columns; j += kSteps * kNarrowStep)
    multiply_lines<Format, kRows, kSteps>(job, codes, row, j, ahead);
  for (; kSteps > 1 && j < job.columns; j += kNarrowStep)
    multiply_lines<Format, kRows, 1>(job, codes, row, j, ahead);
}

using RowKernel = void (*)(const NarrowBlock&, int64_t row, Lookahead);

template <RowKernel... kByRows>
void in_even_passes(const NarrowBlock& job) {
  constexpr RowKernel kKernels[] = {kByRows...};
  for (int64_t row = 0; row < job.rows;) {
    const int64_t left = job.rows - row;
    const int64_t rows = ceil_div(left, ceil_div(left, sizeof...(kByRows)));
    kKernels[rows - 1](job, row, row == 0 ? job.ahead : Lookahead());
    row += rows;
  }
}

template <class Format>
constexpr NarrowKernels kKernels{
    in_even_passes<multiply_along_depth<Format, 1>, multiply_along_depth<Format, 2>,
                   multiply_along_depth<Format, 3>, multiply_along_depth<Format, 4>>,
    in_even_passes<multiply_along_columns<Format, 1>, multiply_along_columns<Format, 2>,
                   multiply_along_columns<Format, 3>, multiply_along_columns<Format, 4>>,
    (Format::kHasFactor ? 1.4 : 0.8) / kWidth, (Format::kHasFactor ? 1.1 : 0.55) / kWidth};

}  // namespace

const NarrowKernels* narrow_kernels(const WeightFormat& format) {
  static constexpr auto kAll = for_each_format([]<WeightFormat kFormat>() -> const NarrowKernels* {
    if constexpr (kFormat.takes(kPlanes) && kFormat.bits >= 8)
      return &kKernels<StepDecoder<kFormat>>;
    return nullptr;
  });
  return kAll[row_of(format)];
}

NYBBLE_SIMD_END
