// The streaming kernels for weights of up to 4 bits, which multiply bytes.
#include "library/matmul/streams/limb_columns.h"
#include "library/matmul/streams/limb_lines.h"

NYBBLE_SIMD_BEGIN
namespace {

template <class Planes, int kLimbs>
constexpr StreamKernels kKernels{
    .name = kLimbs == 1 ? "8-bit limbs" : "limbs",
    .cycles = (0.45 + 0.18 * kLimbs) / kWidth,
    .pieces = kWidth,
    .piece_weights = LimbStep<Planes, kLimbs>::kPiece,
    .arranged_bytes = sizeof(LimbStep<Planes, kLimbs>),
    .arrange = arrange<Planes, kLimbs>,
    .multiply_columns = multiply_limb_columns<LimbStep<Planes, kLimbs>>,
    .step_columns = LimbLines<Planes, kLimbs>::kColumns,
    .most_lines = kBlockLines,
    .column_of_total = LimbLines<Planes, kLimbs>::column_of_total,
    .multiply_lines = LimbLines<Planes, kLimbs>::multiply};

}  // namespace

const StreamKernels* limb_kernels(ElementType type, bool eight_bit) {
  return pick_byte_planes(type, [=]<class Planes>(Planes) {
    return eight_bit ? &kKernels<Planes, 1> : &kKernels<Planes, 3>;
  });
}

NYBBLE_SIMD_END
