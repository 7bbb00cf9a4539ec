// Complex numbers of two f16 or bf16 parts. Like quantized tensors they are held as their bits, and
// computed on in a wider type: complex<f32>.
#pragma once

#include "reader/import/site.h"

namespace nybble::reader {

// These two do nothing for an op that has no such operand or result.
void widen_half_complex(Site& site);
void narrow_half_complex(const Site& site, ir::Values& results);

}  // namespace nybble::reader
