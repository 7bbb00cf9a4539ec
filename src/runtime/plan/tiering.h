// When kernels go from the interpreter to quick code, and on to native code: as soon as the time
// that they are expected to save exceeds the time that compiling will take. A caller waits for that
// only if it gains by it.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "base/settings.h"
#include "base/thread_pool.h"
#include "kernel/kernel.h"
#include "kernel/nest/planned_fusion.h"

namespace nybble::runtime {

// A kernel where it is called, with what one call costs there.
struct KernelCall {
  std::shared_ptr<kernel::Kernel> kernel;
  Tier tier;
  double native_ns;
  double interpreted_ns;
  bool may_be_long = false;  // Far longer than those, with no chance to change tier.

  static KernelCall of(kernel::FusedCode part, Tier tier) {
    return {kernel::Kernel::share(std::move(part.code)), tier, part.native_ns, part.interpreted_ns};
  }

  bool may_be_native() const { return tier == Tier::Auto || tier == Tier::Native; }
  kernel::Entry native() const { return may_be_native() ? kernel->native() : nullptr; }
  const kernel::QuickCode* quick() const {
    return tier == Tier::Interpreter ? nullptr : kernel->quick();
  }
  double expected_ns() const;
  void run(std::byte* const* arguments, int64_t begin, int64_t end) const {
    if (const kernel::Entry entry = native()) return entry(arguments, begin, end);
    if (const kernel::QuickCode* code = quick()) return code->run(arguments, begin, end);
    kernel->interpreter().run(arguments, begin, end);
  }
};

// Is told of the kernel calls that a plan would make.
class Forecast {
 public:
  virtual ~Forecast() = default;
  // Up to `sharers` threads can work on the calls at once.
  virtual void expect(const KernelCall& call, double times, int64_t sharers) = 0;
};

class TierChoice final : public Forecast {
 public:
  void expect(const KernelCall& call, double times, int64_t sharers) override;
  // Compiles, side by side, the kernels that repay it within the expected calls. Those that need
  // up to `repeats` times as many more are left to the background.
  void compile(ThreadPool& pool, double repeats = 0) const;

 private:
  // Of all the expected calls.
  struct Demand {
    double native_ns = 0;
    double interpreted_ns = 0;
    bool may_be_long = false;
    bool must_be_native = false;
    int64_t sharers = INT64_MAX;
  };

  std::unordered_map<std::shared_ptr<kernel::Kernel>, Demand> demands_;
};

// Longest first, on whichever thread is free.
void compile_side_by_side(std::vector<kernel::Kernel*> kernels, ThreadPool& pool);

}  // namespace nybble::runtime
