#pragma once

#include <optional>

#include "base/tensor.h"
#include "ir/graph.h"

namespace nybble::ir {

// One of the attributes that a foreign function is given.
struct CallAttribute {
  enum class Kind : uint8_t { Scalar, Array, String, Dictionary };

  std::string name;
  Kind kind;
  Tensor tensor;
  std::string text;
  std::vector<CallAttribute> entries;  // In order of their names.
};

// Op::CustomCall: a handler that the host has registered, called through XLA's FFI. Operands and
// results are transposed to the layouts that the handler wants, so it is told other dimensions.
struct ForeignCallAttrs {
  // StableHLO's api_version. Before the typed FFI, a function was given bare pointers.
  enum class Convention : uint8_t { Original = 1, WithStatus, WithOpaque, Typed };

  std::string target;
  std::vector<CallAttribute> attributes;  // In order of their names.
  std::vector<Dims> operand_dims;
  std::vector<Dims> result_dims;
  // For each result, the operand that it starts out as, or -1.
  Dims aliases;
  bool side_effects = false;
  Convention convention = Convention::Typed;
  std::string opaque;  // What an untyped function gets in place of attributes.
  // In a program over whole arrays: the one partition that it is meant for, if any.
  std::optional<int64_t> partition;

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return side_effects; }
};

}  // namespace nybble::ir
