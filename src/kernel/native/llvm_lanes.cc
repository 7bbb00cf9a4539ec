#include "kernel/native/llvm_lanes.h"

#include <llvm/Analysis/VectorUtils.h>

#include <bit>

namespace nybble::kernel {

llvm::Type* lane_type(llvm::IRBuilder<>& ir, Type type) {
  if (!is_float(type)) return ir.getIntNTy(bit_width(type));
  return type == Type::F32 ? ir.getFloatTy() : ir.getDoubleTy();
}

llvm::Type* widen(llvm::Type* type, int64_t lanes) {
  return lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes);
}

llvm::Value* pick_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int64_t first, int lanes,
                        int64_t step) {
  if (lanes == 1) return ir.CreateExtractElement(vector, first);
  llvm::SmallVector<int, kMaxLanes> mask;
  for (int i = 0; i < lanes; ++i) mask.push_back(static_cast<int>(first + i * step));
  return ir.CreateShuffleVector(vector, mask);
}

llvm::Value* padded(llvm::IRBuilder<>& ir, llvm::Value* value) {
  const unsigned lanes = value->getType()->isVectorTy() ? lanes_of(value) : 1;
  if (std::has_single_bit(lanes)) return value;
  return ir.CreateShuffleVector(value,
                                llvm::createSequentialMask(0, lanes, std::bit_ceil(lanes) - lanes));
}

// Registers are cheaper to merge than to pack.
llvm::Value* any_lane(llvm::IRBuilder<>& ir, llvm::Value* mask, int bits) {
  constexpr int kRegisterBits = 256;
  int lanes = lanes_of(mask);
  if (lanes * bits > kRegisterBits && llvm::isPowerOf2_32(lanes)) {
    llvm::Value* wide = ir.CreateSExt(mask, llvm::FixedVectorType::get(ir.getIntNTy(bits), lanes));
    for (; lanes * bits > kRegisterBits; lanes /= 2) {
      llvm::Value* low = pick_lanes(ir, wide, 0, lanes / 2, 1);
      wide = ir.CreateOr(low, pick_lanes(ir, wide, lanes / 2, lanes / 2, 1));
    }
    mask = ir.CreateIsNeg(wide);
  }
  return ir.CreateIsNotNull(ir.CreateBitCast(mask, ir.getIntNTy(lanes)));
}

llvm::Value* repeat_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int lanes) {
  if (lanes_of(vector) == lanes) return vector;
  llvm::SmallVector<int> mask;
  for (int lane = 0; lane < lanes; ++lane) mask.push_back(lane % lanes_of(vector));
  return ir.CreateShuffleVector(vector, mask);
}

llvm::Value* interleave_lanes(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> vectors) {
  return ir.CreateShuffleVector(llvm::concatenateVectors(ir, vectors),
                                llvm::createInterleaveMask(lanes_of(vectors[0]), vectors.size()));
}

}  // namespace nybble::kernel
