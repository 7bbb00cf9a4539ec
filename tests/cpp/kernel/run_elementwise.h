// Runs one elementwise op on lists of element bits.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/scalar.h"
#include "ir/builder.h"
#include "ir/verifier.h"
#include "kernel/code/reg_ops.h"
#include "kernel/lowering/elementwise.h"
#include "kernel/run_code.h"

namespace nybble::kernel {

using Bits = std::vector<uint64_t>;

struct ElementwiseCase {
  ir::Op op;
  ElementType type;
  std::vector<Bits> operands;
  std::optional<ElementType> result_type;
  std::optional<uint64_t> constant;  // A last operand that the lowering can see.
  ir::Attributes attributes;
  int lanes = 8;
  bool also_native = true;

  ElementType result() const { return result_type.value_or(ir::elementwise_type(op, type)); }
};

inline bool is_same_element(uint64_t a, uint64_t b, ElementType type) {
  return a == b || (std::isnan(decode_number(a, type)) && std::isnan(decode_number(b, type)));
}

// Each element has a slot of 64 bits, and the result comes after the operands.
inline Code elementwise_kernel(const ElementwiseCase& test) {
  ir::Builder graph;
  const ir::Node node{
      test.op, {graph.parameter({test.type, {}})}, {{test.result(), {}}}, test.attributes};
  Builder builder;
  builder.loop(builder.begin(), builder.end(), [&](Reg i) {
    const auto access = [&](size_t position, Type type) {
      const Reg address = builder.argument(position) + i * (8 * test.lanes);
      return Access{address, bit_width(type), 64 / bit_width(type)};
    };
    const Type stored = storage_type(test.type);
    std::vector<Reg> operands;
    operands.reserve(test.operands.size() + 1);
    for (size_t k = 0; k < test.operands.size(); ++k) {
      operands.push_back(builder.load(stored, test.lanes, access(k, stored)));
    }
    if (test.constant) operands.push_back(builder.constant_bits(stored, *test.constant));
    for (Reg& operand : operands) operand = from_storage(operand, test.type);
    const Reg value = lower_elementwise(node, operands);
    Reg result = to_storage(value, test.result());
    if (is_integer(test.result())) {
      // Later ops rely on the register being extended, which a store would hide.
      const uint64_t mask = low_mask(bit_width(test.result()));
      const Reg is_extended = from_storage(result & mask, test.result()) == value;
      result = select(is_extended, result, ~result) & mask;
    }
    builder.store(access(test.operands.size(), result.type()), builder.splat(result, test.lanes));
  });
  return builder.finish();
}

// Also checks that machine code gives the interpreter's bits.
inline Bits run_elementwise(ElementwiseCase test) {
  const Code code = elementwise_kernel(test);
  const size_t count = test.operands[0].size();
  const int64_t steps = ceil_div(count, test.lanes);
  std::vector<std::byte*> arguments;
  for (Bits& operand : test.operands) {
    operand.resize((steps + 1) * test.lanes);
    arguments.push_back(reinterpret_cast<std::byte*>(operand.data()));
  }
  Bits result((steps + 1) * test.lanes);
  arguments.push_back(reinterpret_cast<std::byte*>(result.data()));
  Bits interpreted;
  for (const BackEnd back_end : back_ends()) {
    if (back_end == Native && !test.also_native) continue;
    std::ranges::fill(result, 0);
    run_code(back_end, code, arguments.data(), steps);
    if (back_end == Interpreted) interpreted = result;
    for (size_t i = 0; i < count; ++i) {
      if (is_same_element(result[i], interpreted[i], test.result())) continue;
      ADD_FAILURE() << "back end " << +back_end << " differs on " << std::hex
                    << test.operands[0][i];
      break;
    }
  }
  result.resize(count);
  return result;
}

// Every pair of the values, as two operands.
inline std::vector<Bits> all_pairs(const Bits& values) {
  std::vector<Bits> operands(2);
  for (const uint64_t a : values) {
    operands[0].insert(operands[0].end(), values.size(), a);
    operands[1].insert(operands[1].end(), values.begin(), values.end());
  }
  return operands;
}

}  // namespace nybble::kernel
