#include "runtime/plan/tiering.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "runtime/plan/background_compiler.h"

namespace nybble::runtime {

namespace {

constexpr double kQuickSlowdown = 2;
constexpr double kMostInterpretedShare = 0.1;

// Mapping its pages takes most of it.
double quick_compile_ns(const kernel::Kernel& kernel) {
  return 20'000 + 200 * static_cast<double>(kernel.code().size());
}

// Without native code.
double best_ns(const kernel::QuickCode* quick, double native_ns, double interpreted_ns) {
  if (quick == nullptr) return interpreted_ns;
  const double left_over = 2 * quick->interpreted_share() * interpreted_ns;
  return std::min(kQuickSlowdown * native_ns + left_over, interpreted_ns);
}

}  // namespace

double KernelCall::expected_ns() const {
  return native() != nullptr ? native_ns : best_ns(quick(), native_ns, interpreted_ns);
}

void TierChoice::expect(const KernelCall& call, double times) {
  if (call.tier == Tier::Quick) call.kernel->compile_quickly();
  if (!call.may_be_native() || !call.kernel->can_compile()) return;
  // Each call of the interpreter also sets up its constants and addresses.
  const double setup_ns = 2.0 * static_cast<double>(call.kernel->code().size());
  Demand& demand = demands_[call.kernel];
  demand.native_ns += times * call.native_ns;
  demand.interpreted_ns += times * (call.interpreted_ns + setup_ns);
  demand.may_be_long |= call.may_be_long;
  demand.must_be_native |= call.tier == Tier::Native;
}

void TierChoice::compile(ThreadPool& pool, double repeats) const {
  std::vector<kernel::Kernel*> chosen;
  std::vector<CompileRequest> later;
  for (const auto& [kernel, demand] : demands_) {
    const auto [native_ns, interpreted_ns, may_be_long, must_be_native] = demand;
    if (!must_be_native &&
        (may_be_long || interpreted_ns - kQuickSlowdown * native_ns > quick_compile_ns(*kernel))) {
      kernel->compile_quickly();
    }
    const kernel::QuickCode* quick = kernel->quick();
    const double cost_ns = kernel->estimated_compile_ns();
    const double saving_ns = interpreted_ns - native_ns;
    const bool is_slow = quick == nullptr || quick->interpreted_share() > kMostInterpretedShare;
    if (must_be_native || (may_be_long && is_slow) ||
        best_ns(quick, native_ns, interpreted_ns) - native_ns > cost_ns) {
      chosen.push_back(kernel.get());
    } else if (repeats > 0 && (may_be_long || saving_ns * (1 + repeats) > cost_ns)) {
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
