// A body that runs once for each partition, side by side.
#include "base/float_mode.h"
#include "ir/devices.h"
#include "runtime/launch.h"
#include "runtime/plan/plan.h"

namespace nybble::runtime {
namespace {

class PerDeviceStep final : public Step {
 public:
  PerDeviceStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)),
        partitions_(task.node->attrs<ir::PerDeviceAttrs>().partitions),
        body_(task.regions[0], settings) {}

  void run(Frame& frame, const Context& context) const override {
    require(context.launch != nullptr && context.launch->network != nullptr,
            "the program needs {} devices that run side by side", partitions_);
    const size_t inputs = slots_.inputs.size() / partitions_;
    const size_t outputs = slots_.outputs.size() / partitions_;
    // An input that two devices share is not consumed, so they only read its slot.
    context.launch->network->run_side_by_side(partitions_, [&](int64_t partition) {
      const IeeeFloatMode mode;
      Launch own = *context.launch;
      own.device = own.served.empty() ? own.device + partition : own.served[partition];
      Frame inner = body_.new_frame();
      for (size_t i = 0; i < inputs; ++i) inner[i] = slots_.take(frame, partition * inputs + i);
      body_.run(inner, {context.pool, &own});
      for (size_t i = 0; i < outputs; ++i) {
        frame[slots_.outputs[partition * outputs + i]] = body_.take_result(inner, i);
      }
    });
  }

  void forecast(Forecast& forecast, double runs) const override {
    body_.forecast(forecast, runs * static_cast<double>(partitions_));
  }

 private:
  int64_t partitions_;
  Plan body_;
};

}  // namespace

std::unique_ptr<Step> make_per_device_step(const schedule::ScheduledTask& task, Slots slots,
                                           const Settings& settings) {
  return std::make_unique<PerDeviceStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
