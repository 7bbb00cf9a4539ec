// The gradient of the weights of such a convolution as winograd.h has, by the transposed method.
#pragma once

#include "library/convolution/winograd.h"

namespace nybble::library {

class WinogradGradient {
 public:
  struct Arrays {
    const float* input;
    const float* slopes;  // The gradient of the convolution's result.
    float* out;
  };

  // `plain` computes the same gradient, and gives each element that would not be finite.
  WinogradGradient(const WinogradSpec& spec, const WindowProductSpec& plain, const Machine& machine)
      : spec_(spec), plain_(plain, machine) {}

  const WinogradSpec& spec() const { return spec_; }
  void run(const Arrays& arrays, ThreadPool& pool) const;

 private:
  void sum_block(const Arrays& arrays, Range tiles, Range features, Range columns) const;

  WinogradSpec spec_;
  WindowProduct plain_;
  Panels<float> panels_;
  const WinogradKernels& kernels_ = NYBBLE_FOR_THIS_CPU(winograd_kernels());
};

}  // namespace nybble::library
