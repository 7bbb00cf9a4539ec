#include "ir/builder.h"

#include <gtest/gtest.h>

#include "ir/dot.h"
#include "ir/match.h"
#include "ir/printer.h"

namespace nybble::ir {
namespace {

using enum ElementType;

TEST(Builder, MergesEqualNodesAndDropsUnusedOnes) {
  Builder b;
  const Value x = b.parameter({F32, {2, 3}});
  b.unary(Op::Exp, x);
  EXPECT_EQ(b.reduce(x, {1}, Op::Add), b.reduce(x, {1}, Op::Add));
  const Value sum = b.binary(Op::Add, b.unary(Op::Abs, x), b.unary(Op::Abs, x));
  EXPECT_EQ(
      to_string(*b.finish({sum})),
      "(%0 f32[2,3]) {\n  %1 f32[2,3] = abs %0\n  %2 f32[2,3] = add %1, %1\n  return %2\n}\n");
}

TEST(Builder, ComposesViews) {
  Builder b;
  const Value x = b.parameter({F32, {4, 6}});
  EXPECT_EQ(b.transpose(b.transpose(x, {1, 0}), {1, 0}), x);
  EXPECT_EQ(b.reverse(b.reverse(x, {1}), {1}), x);
  const Value column = b.slice_axis(b.transpose(x, {1, 0}), 0, 2, 3);
  EXPECT_EQ(column.node->operands[0], x);
  EXPECT_EQ(column.node->attributes.describe(), "strides=[0,6] offset=2");
}

TEST(Builder, LeavesNoOpOnEmptyArrays) {
  Builder b;
  const Value empty = b.parameter({I32, {0, 3}});
  EXPECT_EQ(b.unary(Op::Negate, empty).op(), Op::Constant);
  EXPECT_EQ(splat_number(b.reduce(empty, {0}, Op::Multiply)), 1);
  EXPECT_EQ(splat_number(dot(b, empty, empty, {{}, {}, {0}, {0}}, I32)), 0);
}

TEST(Verifier, RefusesIllFormedNodesAndSaysWhy) {
  Builder b;
  const Value x = b.parameter({F32, {2, 3}});
  const Value n = b.parameter({I32, {2, 3}});
  const auto message = [](FunctionRef<void()> build) -> std::string {
    try {
      build();
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  };
  EXPECT_EQ(message([&] { b.binary(Op::Add, x, n); }),
            "add: operands f32[2,3] and i32[2,3] do not match");
  EXPECT_EQ(message([&] { b.unary(Op::Sqrt, n); }), "sqrt: does not apply to i32");
  EXPECT_EQ(message([&] { b.reshape(x, {7}); }), "reshape: cannot turn f32[2,3] into f32[7]");
  EXPECT_EQ(message([&] { b.view(x, {3}, {3}); }),
            "view: a window of [3] reaches outside f32[2,3]");
  EXPECT_EQ(message([&] { b.view(x, {2}, {-1}); }),
            "view: a window of [2] reaches outside f32[2,3]");
  EXPECT_EQ(
      message([&] { b.add({Op::Gather, {x, n}, {x.shape()}, GatherAttrs{{0, 1}, {{2, 3}}}}); }),
      "gather: a window of [2,3] reaches outside f32[2,3]");
  EXPECT_EQ(message([&] {
              b.for_loop(2, {x}, {n},
                         [](Builder&, Value, const Values& v) { return Values{v[1]}; });
            }),
            "while: the results of the body: number 1 is i32[2,3], but should be f32[2,3]");
}

}  // namespace
}  // namespace nybble::ir
