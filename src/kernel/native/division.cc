#include "kernel/native/division.h"

#include <llvm/IR/MDBuilder.h>

#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "kernel/native/llvm_lanes.h"

namespace nybble::kernel {
namespace {

constexpr int kCostByReciprocal = 6;
constexpr int64_t kLeastTrips = 4;
constexpr int kLeastLanes = 4;

// LLVM multiplies by the exact reciprocal of these.
bool is_power_of_two(const Instruction& in) {
  return in.prim == Prim::Constant &&
         (in.immediate & low_mask(in.type == Type::F64 ? 52 : 23)) == 0;
}

void mark_in_loop(const Code& code, int32_t loop, const Processor& processor,
                  std::vector<bool>& marks) {
  const Instruction& begin = code[code[loop].operands[0]];
  const Instruction& end = code[code[loop].operands[1]];
  if (end.prim == Prim::Constant && begin.prim == Prim::Constant &&
      end.immediate - begin.immediate < kLeastTrips) {
    return;
  }
  const auto cost_of = [&](const Instruction& in) {
    return in.type == Type::F64 ? processor.f64_division_cost : processor.f32_division_cost;
  };
  std::vector<int32_t> divisions;
  int divider = 0;  // The two kinds of work run side by side.
  int others = 0;
  for (int32_t id = loop + 1, depth = 0; depth > 0 || code[id].prim != Prim::Close; ++id) {
    const Instruction& in = code[id];
    if (in.prim == Prim::Loop || in.prim == Prim::Repeat) return;
    depth += in.prim == Prim::If ? 1 : in.prim == Prim::Close ? -1 : 0;
    if (depth > 0 || in.lanes < kLeastLanes || !std::has_single_bit(in.lanes)) continue;
    if (in.prim == Prim::Div && is_float(in.type) && in.operands[1] < loop &&
        !is_power_of_two(code[in.operands[1]])) {
      divisions.push_back(id);
      divider += cost_of(in);
    } else if (in.prim >= Prim::Add && in.prim < Prim::Load && in.prim != Prim::Bitcast) {
      ++others;
    }
  }
  for (const int32_t id : divisions) {
    others += kCostByReciprocal;
    if (5 * others > 4 * divider) return;
    divider -= cost_of(code[id]);
    marks[id] = true;
  }
}

}  // namespace

std::vector<bool> find_slow_divisions(const Code& code, const Processor& processor) {
  std::vector<bool> marks(code.size());
  for (int32_t id = 0; id < code.size(); ++id) {
    if (code[id].prim == Prim::Loop) mark_in_loop(code, id, processor, marks);
  }
  return marks;
}

llvm::Value* divide_by_reciprocal(llvm::IRBuilder<>& ir, llvm::BasicBlock& before_loop,
                                  llvm::Value* dividend, llvm::Value* divisor) {
  using llvm::Value;
  llvm::Type* type = divisor->getType();
  const auto power = [&](int exponent) {
    return llvm::ConstantFP::get(type, std::ldexp(1.0, exponent));
  };
  const auto size_of = [](llvm::IRBuilder<>& at, Value* x) {
    return at.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x);
  };
  // With both the dividend and the quotient above 2^-safe, the remainder does not underflow.
  const int safe = type->getScalarType()->isDoubleTy() ? 900 : 76;

  llvm::IRBuilder<> early(before_loop.getTerminator());
  Value* reciprocal = early.CreateFDiv(power(0), divisor);
  Value* size = size_of(early, reciprocal);
  Value* least = early.CreateFMul(
      early.CreateSelect(early.CreateFCmpOLT(size, power(0)), power(0), size), power(-safe));
  least = early.CreateSelect(early.CreateFCmpOGT(size, power(-safe)), least,
                             llvm::ConstantFP::getNaN(type));

  for (Value** value : {&divisor, &reciprocal, &least})
    *value = repeat_lanes(ir, *value, lanes_of(dividend));
  type = dividend->getType();
  const auto fma = [&](Value* a, Value* b, Value* c) {
    return ir.CreateIntrinsic(llvm::Intrinsic::fma, {type}, {a, b, c});
  };
  Value* rough = ir.CreateFMul(dividend, reciprocal);
  Value* usual = fma(fma(ir.CreateFNeg(rough), divisor, dividend), reciprocal, rough);
  // An overflow has left a NaN.
  Value* doubts = ir.CreateFCmpULE(size_of(ir, usual), least);

  llvm::BasicBlock* here = ir.GetInsertBlock();
  auto* after = llvm::BasicBlock::Create(ir.getContext(), "", here->getParent());
  auto* rare = llvm::BasicBlock::Create(ir.getContext(), "", here->getParent());
  after->moveAfter(here);
  ir.CreateCondBr(any_lane(ir, doubts, static_cast<int>(type->getScalarSizeInBits())), rare, after,
                  llvm::MDBuilder(ir.getContext()).createUnlikelyBranchWeights());
  ir.SetInsertPoint(rare);
  Value* divided = ir.CreateFDiv(dividend, divisor);
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
  llvm::PHINode* quotient = ir.CreatePHI(type, 2);
  quotient->addIncoming(usual, here);
  quotient->addIncoming(divided, rare);
  return quotient;
}

}  // namespace nybble::kernel
