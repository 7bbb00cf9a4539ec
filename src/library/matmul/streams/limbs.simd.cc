// The streaming kernels for weights of up to 4 bits, which multiply bytes.
#include "library/matmul/streams/limb_lines.h"

NYBBLE_SIMD_BEGIN
namespace {

template <class Planes, int kLimbs>
constexpr StreamKernels kKernels{.name = kLimbs == 1 ? "8-bit limbs" : "limbs",
                                 .cycles = (0.45 + 0.18 * kLimbs) / kWidth,
                                 .step_columns = LimbLines<Planes, kLimbs>::kColumns,
                                 .most_lines = kBlockLines,
                                 .column_of_total = LimbLines<Planes, kLimbs>::column_of_total,
                                 .multiply_lines = LimbLines<Planes, kLimbs>::multiply};

}  // namespace

const StreamKernels* limb_kernels(const WeightFormat& format, bool eight_bit) {
  using Both = std::array<const StreamKernels*, 2>;
  static constexpr auto kAll = for_each_format([]<WeightFormat kFormat>() -> Both {
    if constexpr (kHasBytePlanes<kFormat>)
      return {&kKernels<BytePlanesOf<kFormat>, 3>, &kKernels<BytePlanesOf<kFormat>, 1>};
    return {};
  });
  return kAll[row_of(format)][eight_bit ? 1 : 0];
}

NYBBLE_SIMD_END
