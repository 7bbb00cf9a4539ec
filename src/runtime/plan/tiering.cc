#include "runtime/plan/tiering.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <vector>

#include "runtime/plan/background_compiler.h"

namespace nybble::runtime {

void TierChoice::expect(const KernelCall& call, double times) {
  if (call.tier == Tier::Interpreter || !call.kernel->can_compile()) return;
  // Each call of the interpreter also sets up its constants and addresses.
  const double setup_ns = 2.0 * static_cast<double>(call.kernel->code().size());
  savings_ns_[call.kernel] += call.tier == Tier::Native
                                  ? std::numeric_limits<double>::infinity()
                                  : times * (call.interpreted_ns + setup_ns - call.native_ns);
}

void TierChoice::compile(ThreadPool& pool, double repeats) const {
  std::vector<kernel::Kernel*> chosen;
  std::vector<CompileRequest> later;
  for (const auto& [kernel, saving_ns] : savings_ns_) {
    const double cost_ns = kernel->estimated_compile_ns();
    if (saving_ns > cost_ns) {
      chosen.push_back(kernel.get());
    } else if (saving_ns * (1 + repeats) > cost_ns) {
      later.push_back({kernel, saving_ns / cost_ns});
    }
  }
  if (!compile_in_background(later, pool.threads())) {
    for (const CompileRequest& request : later) request.kernel.lock()->compile();
  }
  compile_side_by_side(std::move(chosen), pool);
}

void compile_side_by_side(std::vector<kernel::Kernel*> kernels, ThreadPool& pool) {
  std::ranges::sort(kernels, std::greater(), &kernel::Kernel::estimated_compile_ns);
  std::atomic<size_t> next = 0;
  pool.parallel_for(std::ssize(kernels), [&](int64_t /*task*/) { kernels[next++]->compile(); });
}

}  // namespace nybble::runtime
