// A convolution, or one phase of it, as loops over two arrays, and the ways to compute that.
#pragma once

#include <vector>

#include "base/machine.h"
#include "ir/builder.h"
#include "library/convolution/windows.h"

namespace nybble::opt {

// A sum of products of two strided views. Its result has the loops that are not Depth, in order.
struct Contraction {
  // Rows index the input alone, columns the kernel alone, and the others both. Depth is summed.
  enum class Role { Row, Group, Column, Depth };
  struct Loop {
    Role role;
    int64_t size;
    int64_t input_stride;
    int64_t kernel_stride;
  };
  struct Spatial {
    int64_t output_loop;
    int64_t tap_loop;
    library::Sliding sliding;
  };

  ir::Value input;
  ir::Value kernel;
  std::vector<Loop> loops;
  std::vector<Spatial> spatial;
  int64_t input_offset = 0;
  int64_t kernel_offset = 0;
  int64_t images = 1;     // The parts of the input that the first loop takes in turn.
  bool is_plain = false;  // Each product must be one of the program's.

  Dims with_roles(std::initializer_list<Role> roles) const;
  Dims list(const Dims& indices, int64_t Loop::* field) const;
  Dims sizes(const Dims& indices) const { return list(indices, &Loop::size); }
  Dims result_dims() const;
};

// For an input that is padded already.
ir::Value contract_in_kernel(ir::Builder& builder, const Contraction& sum);
// The operands are of the result's type, or are bytes.
ir::Value contract_as_matrices(ir::Builder& builder, const Contraction& sum, ElementType type,
                               const Machine& machine);
// For one or two spatial axes between the images and the features, each of which is a group.
ir::Value contract_depthwise(ir::Builder& builder, const Contraction& sum);

}  // namespace nybble::opt
