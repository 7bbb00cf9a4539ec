#pragma once

#include "ir/builder.h"

namespace nybble::expand {

// StableHLO's FFT, IFFT, RFFT and IRFFT.
enum class FftKind { Forward, Inverse, RealForward, RealInverse };

// Transforms the last lengths.size() axes.
ir::Value fft(ir::Builder& builder, ir::Value x, FftKind kind, const Dims& lengths);

}  // namespace nybble::expand
