#include "kernel/native/llvm_lanes.h"

#include <llvm/Analysis/VectorUtils.h>

namespace nybble::kernel {

// Registers are cheaper to merge than to pack.
llvm::Value* any_lane(llvm::IRBuilder<>& ir, llvm::Value* mask, int bits) {
  constexpr int kRegisterBits = 256;
  int lanes = lanes_of(mask);
  if (lanes * bits > kRegisterBits && llvm::isPowerOf2_32(lanes)) {
    llvm::Value* wide = ir.CreateSExt(mask, llvm::FixedVectorType::get(ir.getIntNTy(bits), lanes));
    for (; lanes * bits > kRegisterBits; lanes /= 2) {
      const auto half = [&](int first) {
        return ir.CreateShuffleVector(wide, llvm::createSequentialMask(first, lanes / 2, 0));
      };
      llvm::Value* low = half(0);
      wide = ir.CreateOr(low, half(lanes / 2));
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
