#include <cmath>

#include "runtime/plan/step.h"

namespace nybble::runtime {
namespace {

constexpr double kGrainNs = 4000;

class FusionStep final : public Step {
 public:
  FusionStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)),
        input_count_(task.fusion->fusion().inputs.size()),
        updates_(task.fusion->is_scatter()),
        outputs_(plan_outputs(task, slots_)) {
    for (kernel::FusedCode& part : task.fusion->generate()) {
      const int64_t units = part.units;
      parts_.push_back({KernelCall::of(std::move(part), settings.tier), units});
    }
  }

  void run(Frame& frame, const Context& context) const override {
    Addresses addresses(input_count_ + outputs_.size());
    for (size_t i = 0; i < input_count_; ++i) addresses[i] = frame[slots_.inputs[i].slot].data();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Memory& output = frame[slots_.outputs[i]];
      output = updates_ ? make_overwritable(slots_.take(frame, input_count_ + i), context.pool)
                        : outputs_[i].obtain(frame);
      addresses[input_count_ + i] = output.data();
    }
    for (const Part& part : parts_) run_part(part, addresses.data(), context.pool);
  }

  void forecast(Forecast& forecast, double runs) const override {
    for (const Part& part : parts_) forecast.expect(part.call, runs, part.units);
  }

 private:
  struct Part {
    KernelCall call;
    int64_t units;
  };

  static void run_part(const Part& part, std::byte* const* arguments, ThreadPool& pool) {
    if (part.units == 1) return part.call.run(arguments, 0, 1);
    const auto grain = static_cast<int64_t>(
        std::ceil(kGrainNs * static_cast<double>(part.units) / part.call.expected_ns()));
    pool.parallel_ranges(part.units, grain,
                         [&](int64_t begin, int64_t end) { part.call.run(arguments, begin, end); });
  }

  size_t input_count_;
  bool updates_;
  std::vector<Part> parts_;
  std::vector<Output> outputs_;
};

}  // namespace

std::unique_ptr<Step> make_fusion_step(const schedule::ScheduledTask& task, Slots slots,
                                       const Settings& settings) {
  return std::make_unique<FusionStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
