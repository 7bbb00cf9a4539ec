#include "runtime/plan/machine_code.h"

#include <unordered_set>

#include "kernel/native/stored_code.h"

namespace nybble::runtime {
namespace {

// python/nybble/_jax_private/compiling.py turns bytes back into time by this.
constexpr double kCompileNsPerByte = 4000;
// Linking one takes some tens of microseconds.
constexpr int64_t kKernelsPerTask = 16;

std::vector<kernel::Kernel*> kernels_of(const Plan& plan) {
  struct Census final : Forecast {
    void expect(const KernelCall& call, double /*times*/, int64_t /*sharers*/) override {
      if (call.may_be_native()) kernels.insert(call.kernel.get());
    }
    std::unordered_set<kernel::Kernel*> kernels;
  } census;
  plan.forecast(census, 1);
  return {census.kernels.begin(), census.kernels.end()};
}

}  // namespace

std::string export_machine_code(const Plan& plan, ThreadPool& pool) {
  const std::vector<kernel::Kernel*> kernels = kernels_of(plan);
  compile_side_by_side(kernels, pool);
  kernel::StoredCode stored;
  for (const kernel::Kernel* kernel : kernels) {
    if (kernel->native() != nullptr) stored.add(kernel->code(), kernel->object());
  }
  return stored.serialize();
}

void import_machine_code(const Plan& plan, std::string_view bytes, ThreadPool& pool) {
  const kernel::StoredCode stored(bytes);
  if (stored.empty()) return;
  const std::vector<kernel::Kernel*> kernels = kernels_of(plan);
  pool.parallel_ranges(std::ssize(kernels), kKernelsPerTask, [&](int64_t begin, int64_t end) {
    for (kernel::Kernel* kernel : std::span(kernels).subspan(begin, end - begin)) {
      if (const std::string_view object = stored.find(kernel->code()); !object.empty())
        kernel->adopt(object);
    }
  });
}

int64_t machine_code_bytes(const Plan& plan) {
  double ns = 0;
  for (const kernel::Kernel* kernel : kernels_of(plan)) ns += kernel->estimated_compile_ns();
  return static_cast<int64_t>(ns / kCompileNsPerByte);
}

}  // namespace nybble::runtime
