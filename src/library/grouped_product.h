// Products of groups whose sizes are known only when they run, as in a mixture of experts. Each
// group is planned then, so one of two rows streams its weights and one of many packs them.
#pragma once

#include <span>

#include "library/matmul.h"
#include "library/matmul/operands/matrix.h"

namespace nybble::library {

enum class Ragged : uint8_t { Rows, Depth };

// The last axis of the batch has the groups, and each matrix has a range, within that axis of the
// product. Ragged rows of all groups add into one result, whose other rows are zero. The result is
// dense, and an operand that has the ragged axis has no quantization.
void multiply_groups(const MatmulSpec& spec, Ragged ragged, std::span<const Range> ranges,
                     const Operands& operands, void* out, ThreadPool& pool, const Machine& machine);

}  // namespace nybble::library
