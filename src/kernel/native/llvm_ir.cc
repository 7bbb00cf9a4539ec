#include "kernel/native/llvm_ir.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <bit>
#include <numeric>

#include "kernel/native/division.h"
#include "kernel/native/llvm_lanes.h"
#include "kernel/native/llvm_memory.h"
#include "kernel/native/narrow_lanes.h"
#include "kernel/native/stage_loops.h"
#include "kernel/native/store_groups.h"

namespace nybble::kernel {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

constexpr uint32_t kLongOdds = 1000;

std::vector<bool> find_values_that_leave_blocks(const Code& code) {
  std::vector<bool> leaves(code.size());
  int32_t last_jump = 0;
  for (int32_t id = 0; id < code.size(); ++id) {
    for (const int32_t operand : code[id].operands) {
      if (operand != kNone && operand < last_jump) leaves[operand] = true;
    }
    if (code[id].prim >= Prim::Loop) last_jump = id;
  }
  return leaves;
}

class Emitter {
 public:
  Emitter(const Code& code, llvm::Function& function, const Processor& processor)
      : processor_(processor),
        function_(function),
        ir_(function.getContext()),
        widths_(find_narrow_lanes(code)),
        code_(widths_.empty() ? stage_loops(code) : code),
        is_slow_division_(find_slow_divisions(code_, processor)),
        store_groups_(find_store_groups(widths_.empty() ? code_ : Code())),
        values_(code_.size()) {}

  void run() {
    ir_.SetInsertPoint(new_block());
    const std::vector<bool> leaves_block = find_values_that_leave_blocks(code_);
    for (int32_t id = 0; id < code_.size(); ++id) {
      Value* value = values_[id] = emit_instruction(id);
      if (leaves_block[id]) values_[id] = padded(ir_, value);
    }
    ir_.CreateRetVoid();
    if (variables_.empty()) return;
    llvm::DominatorTree dominators(function_);
    llvm::PromoteMemToReg(variables_, dominators);
  }

 private:
  struct OpenBlock {
    Prim prim;
    llvm::BasicBlock* before;
    llvm::BasicBlock* head;
    llvm::BasicBlock* after;
    llvm::PHINode* counter = nullptr;
    Value* end = nullptr;
  };

  llvm::BasicBlock* new_block() {
    return llvm::BasicBlock::Create(ir_.getContext(), "", &function_);
  }

  llvm::Type* type_of(const Instruction& in) { return widen(lane_type(ir_, in.type), in.lanes); }

  llvm::AllocaInst* stack_slot(llvm::Type* type) {
    llvm::BasicBlock& entry = function_.getEntryBlock();
    return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  }

  Value* argument(int64_t position) {
    llvm::Type* address = ir_.getInt64Ty();
    if (position != kStackArgument)
      return ir_.CreateLoad(address,
                            ir_.CreateConstGEP1_64(address, function_.getArg(0), position));
    if (stack_ == nullptr) {
      stack_ = stack_slot(llvm::ArrayType::get(ir_.getInt8Ty(), kStackBytes));
      stack_->setAlignment(llvm::Align(64));
    }
    return ir_.CreatePtrToInt(stack_, address);
  }

  Value* get(const Instruction& in, llvm::AllocaInst* variable) {
    Value* value = ir_.CreateLoad(variable->getAllocatedType(), variable);
    return in.lanes == 1 ? value : repeat_lanes(ir_, value, in.lanes);
  }

  Value* insert(const Instruction& in, Value* whole, Value* part) {
    const int part_lanes = code_[in.operands[1]].lanes;
    if (part_lanes == 1) return ir_.CreateInsertElement(whole, part, in.immediate);
    llvm::SmallVector<int, kMaxLanes> mask(in.lanes, -1);
    std::iota(mask.begin(), mask.begin() + part_lanes, 0);
    Value* widened = ir_.CreateShuffleVector(part, mask);
    std::iota(mask.begin(), mask.end(), 0);
    std::iota(mask.begin() + in.immediate, mask.begin() + in.immediate + part_lanes, in.lanes);
    return ir_.CreateShuffleVector(whole, widened, mask);
  }

  Value* constant(const Instruction& in) {
    llvm::Type* bits = widen(ir_.getIntNTy(bit_width(in.type)), in.lanes);
    return ir_.CreateBitCast(llvm::ConstantInt::get(bits, in.immediate), type_of(in));
  }

  Value* lane_numbers(const Instruction& in) {
    llvm::SmallVector<llvm::Constant*, kMaxLanes> numbers;
    for (int i = 0; i < in.lanes; ++i)
      numbers.push_back(llvm::ConstantInt::get(lane_type(ir_, in.type), i));
    return llvm::ConstantVector::get(numbers);
  }

  Value* convert(const Instruction& in, Value* x) {
    const Type from = code_[in.operands[0]].type;
    const bool is_signed = in.prim == Prim::Convert && from != Type::Mask;
    const auto cast = llvm::CastInst::getCastOpcode(x, is_signed, type_of(in), is_signed);
    Value* result = ir_.CreateCast(cast, x, type_of(in));
    return is_float(from) && !is_float(in.type) ? ir_.CreateFreeze(result) : result;
  }

  Value* call_support(const char* name, llvm::Type* result, llvm::ArrayRef<Value*> arguments) {
    llvm::SmallVector<llvm::Type*> types;
    for (const Value* argument : arguments) types.push_back(argument->getType());
    const auto callee = function_.getParent()->getOrInsertFunction(
        name, llvm::FunctionType::get(result, types, false));
    return ir_.CreateCall(callee, arguments);
  }

  Value* call(const Instruction& in, Value* a, Value* b) {
    llvm::AllocaInst* first = stack_slot(type_of(in));
    llvm::AllocaInst* second = stack_slot(type_of(in));
    ir_.CreateStore(a, first);
    ir_.CreateStore(b, second);
    call_support(kCallLanes, ir_.getVoidTy(),
                 {ir_.getInt64(in.immediate), first, second, ir_.getInt64(in.lanes)});
    return ir_.CreateLoad(type_of(in), first);
  }

  llvm::MDNode* weights(const Instruction& in) {
    const Odds odds = in.prim == Prim::If ? static_cast<Odds>(in.immediate) : Odds::Even;
    if (odds == Odds::Even) return nullptr;
    llvm::MDBuilder metadata(ir_.getContext());
    return odds == Odds::Likely ? metadata.createBranchWeights(kLongOdds, 1)
                                : metadata.createBranchWeights(1, kLongOdds);
  }

  Value* open(const Instruction& in, Value* a, Value* b) {
    const Prim prim = in.prim;
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    OpenBlock& block = open_.emplace_back(OpenBlock{prim, before, new_block(), new_block()});
    if (prim == Prim::Repeat) {
      ir_.CreateBr(block.head);
    } else {
      Value* enters = prim == Prim::If ? a : ir_.CreateICmpSLT(a, b);
      enters == ir_.getTrue() ? ir_.CreateBr(block.head)
                              : ir_.CreateCondBr(enters, block.head, block.after, weights(in));
    }
    ir_.SetInsertPoint(block.head);
    if (prim != Prim::Loop) return nullptr;
    block.counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    block.counter->addIncoming(a, before);
    block.end = b;
    return block.counter;
  }

  Value* exit_unless(Value* condition) {
    llvm::BasicBlock* next = new_block();
    ir_.CreateCondBr(condition, next, open_.back().after);
    next->moveAfter(ir_.GetInsertBlock());
    ir_.SetInsertPoint(next);
    return nullptr;
  }

  Value* close() {
    const OpenBlock block = open_.pop_back_val();
    if (block.prim == Prim::Loop) {
      Value* next = ir_.CreateNSWAdd(block.counter, ir_.getInt64(1));
      block.counter->addIncoming(next, ir_.GetInsertBlock());
      ir_.CreateCondBr(ir_.CreateICmpSLT(next, block.end), block.head, block.after);
    } else {
      ir_.CreateBr(block.prim == Prim::Repeat ? block.head : block.after);
    }
    block.after->moveAfter(ir_.GetInsertBlock());
    ir_.SetInsertPoint(block.after);
    return nullptr;
  }

  // Of a Splat, which may be kept for a whole loop.
  int lanes_in_register(const Instruction& in) const {
    if (!widths_.empty() || in.type == Type::Mask) return in.lanes;
    return std::min<int>(processor_.vector_bits / bit_width(in.type), std::bit_ceil(in.lanes));
  }

  // The result of an instruction, in the block in hand.
  Value* value_of(int32_t id) {
    const Instruction& in = code_[id];
    const bool is_vector = in.lanes > 1 && in.prim != Prim::Variable;
    return is_vector ? repeat_lanes(ir_, values_[id], in.lanes) : values_[id];
  }

  // LLVM would pack the lanes of a mask that fills several registers, and unpack them at each use.
  // So it is kept as integers of all ones, as wide as what it compared.
  bool is_wide_mask(int32_t id) const {
    const Instruction& in = code_[id];
    return !processor_.has_mask_registers && widths_.empty() && in.type == Type::Mask &&
           in.lanes > 1 && in.prim != Prim::Variable && in.prim != Prim::Set;
  }

  Value* mask_at_width(Value* mask, int bits) {
    return ir_.CreateSExtOrTrunc(mask, widen(ir_.getIntNTy(bits), lanes_of(mask)));
  }

  Value* store_together(const std::vector<int32_t>& stores) {
    if (stores.empty()) return nullptr;
    llvm::SmallVector<Value*> parts;
    for (const int32_t id : stores) parts.push_back(operand(code_[id], code_[id].operands[1], 32));
    Instruction whole = code_[stores[0]];
    whole.step = 1;
    return emit_store(ir_, whole, values_[whole.operands[0]], interleave_lanes(ir_, parts));
  }

  Value* emit_instruction(int32_t id) {
    const Instruction& in = code_[id];
    if (const auto group = store_groups_.find(id); group != store_groups_.end())
      return store_together(group->second);
    if (!is_wide_mask(id)) return emit_at_width(id);
    const int bits = compared_bits(code_, id);
    if (in.prim != Prim::And && in.prim != Prim::Or && in.prim != Prim::Xor)
      return mask_at_width(emit_at_width(id), bits);
    Value* a = mask_at_width(value_of(in.operands[0]), bits);
    return emit(in, a, mask_at_width(value_of(in.operands[1]), bits), nullptr, false);
  }

  Value* operand(const Instruction& user, int32_t id, int bits) {
    if (id == kNone) return nullptr;
    if (is_wide_mask(id)) {
      const int width = user.type == Type::Mask ? compared_bits(code_, id) : bit_width(user.type);
      return ir_.CreateIsNeg(mask_at_width(value_of(id), width));
    }
    if (widths_.empty() || code_[id].type != Type::I32 || code_[id].prim == Prim::Variable)
      return value_of(id);
    return ir_.CreateIntCast(value_of(id), widen(ir_.getIntNTy(bits), code_[id].lanes),
                             widths_[id].is_signed);
  }

  Value* emit_at_width(size_t id) {
    const Instruction& in = code_[id];
    const LaneWidth width = widths_.empty() ? LaneWidth() : widths_[id];
    if (width.same_as != kNone) return operand(in, width.same_as, width.bits);
    Value* a = operand(in, in.operands[0], width.operand_bits);
    Value* b = operand(in, in.operands[1], width.operand_bits);
    if (is_slow_division_[id])
      return divide_by_reciprocal(ir_, *open_.back().before, a, values_[in.operands[1]]);
    Value* result =
        emit(in, a, b, operand(in, in.operands[2], width.operand_bits), width.operands_unsigned);
    const bool is_value =
        in.prim != Prim::Store && in.prim != Prim::Variable && in.prim != Prim::Set;
    if (widths_.empty() || in.type != Type::I32 || !is_value) return result;
    return ir_.CreateTrunc(result, widen(ir_.getIntNTy(width.bits), in.lanes));
  }

  Value* select(Value* mask, Value* a, Value* b) {
    llvm::Type* type = a->getType();
    if (!processor_.selects_bits || !type->isFPOrFPVectorTy()) return ir_.CreateSelect(mask, a, b);
    llvm::Type* bits = type->getWithNewType(ir_.getIntNTy(type->getScalarSizeInBits()));
    return ir_.CreateBitCast(
        ir_.CreateSelect(mask, ir_.CreateBitCast(a, bits), ir_.CreateBitCast(b, bits)), type);
  }

  Value* emit(const Instruction& in, Value* a, Value* b, Value* c, bool is_unsigned) {
    const bool real = a != nullptr && is_float(code_[in.operands[0]].type);
    const auto less = [&](Value* x, Value* y) {
      return real          ? ir_.CreateFCmpOLT(x, y)
             : is_unsigned ? ir_.CreateICmpULT(x, y)
                           : ir_.CreateICmpSLT(x, y);
    };
    const auto halves = [&] { return widen(ir_.getHalfTy(), in.lanes); };
    const auto shorts = [&] { return widen(ir_.getInt16Ty(), in.lanes); };
    // clang-format off
    switch (in.prim) {
      case Prim::Constant: return constant(in);
      case Prim::Argument: return argument(in.immediate);
      case Prim::Begin: return function_.getArg(1);
      case Prim::End: return function_.getArg(2);
      case Prim::Lanes: return lane_numbers(in);
      case Prim::Splat: return ir_.CreateVectorSplat(lanes_in_register(in), a);
      case Prim::Extract: return pick_lanes(ir_, a, in.immediate, in.lanes, in.step);
      case Prim::Insert: return insert(in, a, b);
      case Prim::Add: return real ? ir_.CreateFAdd(a, b) : ir_.CreateAdd(a, b);
      case Prim::Sub: return real ? ir_.CreateFSub(a, b) : ir_.CreateSub(a, b);
      case Prim::Mul: return real ? ir_.CreateFMul(a, b) : ir_.CreateMul(a, b);
      case Prim::Div: return real ? ir_.CreateFDiv(a, b) : is_unsigned ? ir_.CreateUDiv(a, b) : ir_.CreateSDiv(a, b);
      case Prim::Rem: return is_unsigned ? ir_.CreateURem(a, b) : ir_.CreateSRem(a, b);
      case Prim::DivUnsigned: return ir_.CreateUDiv(a, b);
      case Prim::RemUnsigned: return ir_.CreateURem(a, b);
      case Prim::Min: return select(less(a, b), a, b);
      case Prim::Max: return select(less(b, a), a, b);
      case Prim::Fma: return ir_.CreateIntrinsic(intrinsic::fma, {a->getType()}, {a, b, c});
      case Prim::Sqrt: return ir_.CreateUnaryIntrinsic(intrinsic::sqrt, a);
      case Prim::Floor: return ir_.CreateUnaryIntrinsic(intrinsic::floor, a);
      case Prim::Ceil: return ir_.CreateUnaryIntrinsic(intrinsic::ceil, a);
      case Prim::Trunc: return ir_.CreateUnaryIntrinsic(intrinsic::trunc, a);
      case Prim::RoundEven: return ir_.CreateUnaryIntrinsic(intrinsic::rint, a);
      case Prim::And: return ir_.CreateAnd(a, b);
      case Prim::Or: return ir_.CreateOr(a, b);
      case Prim::Xor: return ir_.CreateXor(a, b);
      case Prim::Shl: return ir_.CreateShl(a, b);
      case Prim::ShrSigned: return is_unsigned ? ir_.CreateLShr(a, b) : ir_.CreateAShr(a, b);
      case Prim::ShrUnsigned: return ir_.CreateLShr(a, b);
      case Prim::Popcount: return ir_.CreateUnaryIntrinsic(intrinsic::ctpop, a);
      case Prim::CountLeadingZeros: return ir_.CreateBinaryIntrinsic(intrinsic::ctlz, a, ir_.getFalse());
      case Prim::Equal: return real ? ir_.CreateFCmpOEQ(a, b) : ir_.CreateICmpEQ(a, b);
      case Prim::NotEqual: return real ? ir_.CreateFCmpUNE(a, b) : ir_.CreateICmpNE(a, b);
      case Prim::Less: return less(a, b);
      case Prim::LessEqual: return real ? ir_.CreateFCmpOLE(a, b) : is_unsigned ? ir_.CreateICmpULE(a, b) : ir_.CreateICmpSLE(a, b);
      case Prim::LessUnsigned: return ir_.CreateICmpULT(a, b);
      case Prim::Select: return select(a, b, c);
      case Prim::Any: return any_lane(ir_, a, compared_bits(code_, in.operands[0]));
      case Prim::Convert:
      case Prim::ConvertUnsigned: return convert(in, a);
      case Prim::Bitcast: return ir_.CreateBitCast(a, type_of(in));
      case Prim::HalfToFloat: return ir_.CreateFPExt(ir_.CreateBitCast(ir_.CreateTrunc(a, shorts()), halves()), type_of(in));
      case Prim::FloatToHalf: return ir_.CreateZExt(ir_.CreateBitCast(ir_.CreateFPTrunc(a, halves()), shorts()), type_of(in));
      case Prim::Call: return call(in, a, b);
      case Prim::Load: return ir_.CreateZExt(emit_load(ir_, in, a, b), type_of(in));
      case Prim::Gather: return ir_.CreateZExt(emit_gather(ir_, in, a, b, processor_), type_of(in));
      case Prim::Store: return emit_store(ir_, in, a, b);
      case Prim::CallOut: return call_support(kCallOut, ir_.getInt64Ty(), {a, b});
      case Prim::Variable:
        a = padded(ir_, a);
        ir_.CreateStore(a, variables_.emplace_back(stack_slot(a->getType())));
        return variables_.back();
      case Prim::Get: return get(in, llvm::cast<llvm::AllocaInst>(a));
      case Prim::Set: return ir_.CreateStore(padded(ir_, b), a);
      case Prim::Loop:
      case Prim::Repeat:
      case Prim::If: return open(in, a, b);
      case Prim::ExitUnless: return exit_unless(a);
      case Prim::Close: return close();
    }
    // clang-format on
    return nullptr;
  }

  const Processor& processor_;
  llvm::Function& function_;
  llvm::IRBuilder<> ir_;
  std::vector<LaneWidth> widths_;
  Code code_;
  std::vector<bool> is_slow_division_;
  std::map<int32_t, std::vector<int32_t>> store_groups_;
  std::vector<Value*> values_;
  llvm::AllocaInst* stack_ = nullptr;
  llvm::SmallVector<llvm::AllocaInst*> variables_;
  llvm::SmallVector<OpenBlock> open_;
};

}  // namespace

llvm::Function* emit_llvm_ir(const Code& code, llvm::Module& module, const char* name,
                             const Processor& processor) {
  llvm::IRBuilder<> types(module.getContext());
  auto* signature = llvm::FunctionType::get(
      types.getVoidTy(), {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty()}, false);
  auto* function = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, name, module);
  function->setDoesNotThrow();
  Emitter(code, *function, processor).run();
  return function;
}

}  // namespace nybble::kernel
