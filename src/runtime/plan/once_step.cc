// Work on constants. Its results are kept from the second run on: many programs have no other.
#include <atomic>

#include "runtime/plan/plan.h"

namespace nybble::runtime {
namespace {

class OnceStep final : public Step {
 public:
  OnceStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)), body_(task.regions[0], settings), kept_(task.outputs.size()) {}

  void run(Frame& frame, const Context& context) const override {
    if (is_kept_.load(std::memory_order_acquire)) {
      for (size_t i = 0; i < kept_.size(); ++i) frame[slots_.outputs[i]] = kept_[i];
      return;
    }
    Frame inner = body_.new_frame();
    body_.run(inner, context);
    for (size_t i = 0; i < kept_.size(); ++i)
      frame[slots_.outputs[i]] = body_.take_result(inner, i);
    if (runs_++ != 1) return;
    for (size_t i = 0; i < kept_.size(); ++i) kept_[i] = frame[slots_.outputs[i]];
    is_kept_.store(true, std::memory_order_release);
  }

  void forecast(Forecast& forecast, double /*runs*/) const override {
    if (runs_ == 0) body_.forecast(forecast, 1);
  }

 private:
  Plan body_;
  mutable std::atomic<int64_t> runs_ = 0;
  mutable std::atomic<bool> is_kept_ = false;
  mutable Frame kept_;
};

}  // namespace

std::unique_ptr<Step> make_once_step(const schedule::ScheduledTask& task, Slots slots,
                                     const Settings& settings) {
  return std::make_unique<OnceStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
