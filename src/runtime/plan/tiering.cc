#include "runtime/plan/tiering.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <vector>

#include "runtime/plan/background_compiler.h"

namespace nybble::runtime {

namespace {

constexpr double kQuickSlowdown = 2;
// More, for code that is all scalars, since they pass through memory. Vector loops have some too.
constexpr double kScalarSlowdown = 3;
constexpr double kMostInterpretedShare = 0.1;
// What LLVM takes beyond a kernel's own time, since its code has left the caches.
constexpr double kColdStartNs = 1.5e6;

// Mapping its pages takes most of it.
double quick_compile_ns(const kernel::Kernel& kernel) {
  return 20'000 + 200 * static_cast<double>(kernel.code().size());
}

// Without native code.
double best_ns(const kernel::QuickCode* quick, double native_ns, double interpreted_ns) {
  if (quick == nullptr) return interpreted_ns;
  const double left_over = 2 * quick->interpreted_share() * interpreted_ns;
  const double slowdown = kQuickSlowdown + kScalarSlowdown * std::pow(quick->scalar_share(), 4);
  return std::min(slowdown * native_ns + left_over, interpreted_ns);
}

}  // namespace

double KernelCall::expected_ns() const {
  return native() != nullptr ? native_ns : best_ns(quick(), native_ns, interpreted_ns);
}

void TierChoice::expect(const KernelCall& call, double times, int64_t sharers) {
  if (call.tier == Tier::Quick) call.kernel->compile_quickly();
  if (!call.may_be_native() || !call.kernel->can_compile()) return;
  // Each call of the interpreter also sets up its constants and addresses.
  const double setup_ns = 2.0 * static_cast<double>(call.kernel->code().size());
  Demand& demand = demands_[call.kernel];
  demand.native_ns += times * call.native_ns;
  demand.interpreted_ns += times * (call.interpreted_ns + setup_ns);
  demand.sharers = std::min(demand.sharers, sharers);
  demand.may_be_long |= call.may_be_long;
  demand.must_be_native |= call.tier == Tier::Native;
}

void TierChoice::compile(ThreadPool& pool, double repeats) const {
  // What LLVM would save over the best code there is.
  const auto gain_ns = [](const kernel::Kernel& kernel, const Demand& demand) {
    return best_ns(kernel.quick(), demand.native_ns, demand.interpreted_ns) - demand.native_ns;
  };
  int64_t candidates = 0;
  for (const auto& [kernel, demand] : demands_) {
    const double saving_ns = demand.interpreted_ns - kQuickSlowdown * demand.native_ns;
    if (!demand.must_be_native && (demand.may_be_long || saving_ns > quick_compile_ns(*kernel)))
      kernel->compile_quickly();
    candidates += gain_ns(*kernel, demand) > kernel->estimated_compile_ns() ? 1 : 0;
  }
  // Threads share a kernel's gain, but each kernel is compiled by one while the caller waits.
  const auto per_thread = [&](double ns, int64_t sharers) {
    return ns / static_cast<double>(std::clamp<int64_t>(sharers, 1, pool.threads()));
  };
  std::vector<kernel::Kernel*> chosen;
  std::vector<CompileRequest> later;
  for (const auto& [kernel, demand] : demands_) {
    const kernel::QuickCode* quick = kernel->quick();
    const bool is_slow = quick == nullptr || quick->interpreted_share() > kMostInterpretedShare;
    const double cost_ns = kernel->estimated_compile_ns();
    const double wait_ns = per_thread(cost_ns + kColdStartNs, candidates);
    const double saving_ns = demand.interpreted_ns - demand.native_ns;
    const double gain = gain_ns(*kernel, demand);
    if (demand.must_be_native || (demand.may_be_long && is_slow) ||
        (gain > cost_ns && per_thread(gain, demand.sharers) > wait_ns)) {
      chosen.push_back(kernel.get());
    } else if (repeats > 0 && (demand.may_be_long || saving_ns * (1 + repeats) > cost_ns)) {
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
