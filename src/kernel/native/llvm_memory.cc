#include "kernel/native/llvm_memory.h"

#include "kernel/native/llvm_lanes.h"

namespace nybble::kernel {
namespace {

using llvm::Value;

// Up to this step, one wide load and a shuffle beat a load for each lane.
constexpr int64_t kMaxShuffledStep = 4;

llvm::Type* memory_type(llvm::IRBuilder<>& ir, const Instruction& in) {
  return in.width < 32 ? ir.getIntNTy(in.width) : lane_type(ir, in.type);
}

Value* element_pointer(llvm::IRBuilder<>& ir, const Instruction& in, Value* address,
                       int64_t index) {
  Value* pointer = ir.CreateIntToPtr(address, ir.getPtrTy());
  return index == 0 ? pointer : ir.CreateGEP(memory_type(ir, in), pointer, ir.getInt64(index));
}

}  // namespace

Value* emit_load(llvm::IRBuilder<>& ir, const Instruction& in, Value* address, Value* mask) {
  llvm::Type* element = memory_type(ir, in);
  llvm::Type* type = widen(element, in.lanes);
  const llvm::Align unaligned(1);
  if (mask != nullptr) {
    return ir.CreateMaskedLoad(type, element_pointer(ir, in, address, 0), unaligned, mask,
                               llvm::Constant::getNullValue(type));
  }
  if (std::abs(in.step) <= kMaxShuffledStep) {
    const int64_t span = (in.lanes - 1) * std::abs(in.step) + 1;
    const int64_t first = in.step < 0 ? span - 1 : 0;
    Value* all = ir.CreateAlignedLoad(widen(element, span),
                                      element_pointer(ir, in, address, -first), unaligned);
    return in.step == 1 ? all : pick_lanes(ir, all, first, in.lanes, in.step);
  }
  Value* result = llvm::PoisonValue::get(type);
  for (int i = 0; i < in.lanes; ++i) {
    Value* lane =
        ir.CreateAlignedLoad(element, element_pointer(ir, in, address, i * in.step), unaligned);
    result = ir.CreateInsertElement(result, lane, i);
  }
  return result;
}

// Where LLVM avoids the instruction, it would extract whole addresses, which is slower than this.
Value* emit_gather(llvm::IRBuilder<>& ir, const Instruction& in, Value* address, Value* indices,
                   const Processor& processor) {
  llvm::Type* element = memory_type(ir, in);
  llvm::Type* type = widen(element, in.lanes);
  Value* base = element_pointer(ir, in, address, 0);
  const auto load_at = [&](Value* index) {
    Value* pointer = ir.CreateGEP(element, base, ir.CreateZExt(index, ir.getInt64Ty()));
    return ir.CreateAlignedLoad(element, pointer, llvm::Align(1));
  };
  if (in.lanes == 1) return load_at(indices);
  if (processor.has_fast_gather && in.width >= 32)
    return ir.CreateMaskedGather(type, ir.CreateGEP(element, base, indices), llvm::Align(1));
  Value* result = llvm::PoisonValue::get(type);
  for (int i = 0; i < in.lanes; ++i)
    result = ir.CreateInsertElement(result, load_at(ir.CreateExtractElement(indices, i)), i);
  return result;
}

Value* emit_store(llvm::IRBuilder<>& ir, const Instruction& in, Value* address, Value* value) {
  if (in.width < 32) value = ir.CreateTrunc(value, widen(memory_type(ir, in), in.lanes));
  if (in.step == 1)
    return ir.CreateAlignedStore(value, element_pointer(ir, in, address, 0), llvm::Align(1));
  for (int i = 0; i < in.lanes; ++i) {
    ir.CreateAlignedStore(ir.CreateExtractElement(value, i),
                          element_pointer(ir, in, address, i * in.step), llvm::Align(1));
  }
  return nullptr;
}

}  // namespace nybble::kernel
