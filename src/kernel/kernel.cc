#include "kernel/kernel.h"

#include <unordered_map>

#include "base/arithmetic.h"
#include "base/fork.h"

namespace nybble::kernel {
namespace {

// The kernels that some executable holds.
struct Registry {
  ForkSafeMutex mutex;
  std::unordered_map<uint64_t, std::weak_ptr<Kernel>> kernels;
  size_t sweep_at = 0;
};

}  // namespace

std::shared_ptr<Kernel> Kernel::share(Code code) {
  uint64_t key = 0;
  for (const Instruction& instruction : code)
    key = hash_combine(key, hash(instruction) + instruction.width);

  // Never destroyed: a host may compile while the process exits.
  static auto* const registry = new Registry;
  const std::scoped_lock lock(registry->mutex);
  if (registry->kernels.size() >= registry->sweep_at) {
    std::erase_if(registry->kernels, [](const auto& entry) { return entry.second.expired(); });
    registry->sweep_at = 2 * registry->kernels.size() + 64;
  }
  std::weak_ptr<Kernel>& known = registry->kernels[key];
  std::shared_ptr<Kernel> kernel = known.lock();
  if (!kernel || kernel->code() != code) known = kernel = std::make_shared<Kernel>(std::move(code));
  return kernel;
}

void Kernel::compile() {
  const std::scoped_lock lock(compiling_);
  if (native_) return;
  native_ = std::make_unique<NativeCode>(code_);
  entry_.store(native_->entry(), std::memory_order_release);
}

double Kernel::estimated_compile_ns() const {
  constexpr double kKernelNs = 500e3;
  constexpr double kRegisterOpNs = 25e3;
  int64_t register_ops = 0;
  for (const Instruction& instruction : code_) {
    if (instruction.prim != Prim::Constant)
      register_ops += ceil_div(instruction.lanes * bit_width(instruction.type), 256);
  }
  return kKernelNs + kRegisterOpNs * static_cast<double>(register_ops);
}

}  // namespace nybble::kernel
