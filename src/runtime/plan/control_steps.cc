#include <bit>
#include <chrono>
#include <cstring>

#include "ir/trip_count.h"
#include "runtime/launch.h"
#include "runtime/plan/joined_tasks.h"
#include "runtime/plan/plan.h"
#include "schedule/joined_kernel.h"

namespace nybble::runtime {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono_literals::operator""ns;

bool is_true(const Memory& condition) { return *condition.data() != std::byte{0}; }

class CaseStep final : public Step {
 public:
  CaseStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)) {
    for (const schedule::Schedule& branch : task.regions) branches_.emplace_back(branch, settings);
  }

  void run(Frame& frame, const Context& context) const override {
    uint32_t index = 0;
    std::memcpy(&index, frame[slots_.inputs[0].slot].data(), sizeof index);
    const Plan& branch = branches_[std::min<size_t>(index, branches_.size() - 1)];
    Frame inner = branch.new_frame();
    for (size_t i = 1; i < slots_.inputs.size(); ++i) inner[i - 1] = slots_.take(frame, i);
    branch.run(inner, context);
    for (size_t i = 0; i < slots_.outputs.size(); ++i)
      frame[slots_.outputs[i]] = branch.take_result(inner, i);
  }

  void forecast(Forecast& forecast, double runs) const override {
    for (const Plan& branch : branches_)
      branch.forecast(forecast, runs / static_cast<double>(branches_.size()));
  }

 private:
  std::vector<Plan> branches_;
};

class WhileStep : public Step {
 public:
  WhileStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)), trips_(ir::trip_count(*task.node)) {
    if (!trips_ || task.regions[0].graph->has_effects)
      condition_.emplace(task.regions[0], settings);
  }

  void run(Frame& frame, const Context& context) const final {
    if (starts(frame, context)) return iterate(frame, context);
    for (size_t i = 0; i < slots_.outputs.size(); ++i)
      frame[slots_.outputs[i]] = slots_.take(frame, i);
  }

  void forecast(Forecast& forecast, double runs) const final {
    if (condition_) condition_->forecast(forecast, runs);
    forecast_iterations(forecast, runs * static_cast<double>(trips_.value_or(1)));
  }

 protected:
  virtual void iterate(Frame& frame, const Context& context) const = 0;
  virtual void forecast_iterations(Forecast& forecast, double iterations) const = 0;

  // A loop of unknown length is expected to go on several times as long as it has so far.
  void reconsider(int64_t iterations, ThreadPool& pool) const {
    if (trips_) return;
    TierChoice forecast;
    forecast_iterations(forecast, 4 * static_cast<double>(iterations));
    forecast.compile(pool);
  }

 private:
  bool starts(const Frame& frame, const Context& context) const {
    if (!condition_) return *trips_ > 0;
    Frame inner = condition_->new_frame();
    for (size_t i = 0; i < slots_.inputs.size(); ++i) inner[i] = frame[slots_.inputs[i].slot];
    condition_->run(inner, context);
    return is_true(condition_->take_result(inner, 0));
  }

  std::optional<int64_t> trips_;
  std::optional<Plan> condition_;
};

// Runs the body task by task. Carried arrays are handed on, never copied.
class PlannedWhileStep final : public WhileStep {
 public:
  PlannedWhileStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : WhileStep(task, std::move(slots), settings),
        body_(task.regions[1], settings, task.outputs.size()) {}

 private:
  void iterate(Frame& frame, const Context& context) const override {
    const size_t count = slots_.outputs.size();
    Frame inner = body_.new_frame();
    for (size_t i = 0; i < slots_.inputs.size(); ++i) inner[i] = slots_.take(frame, i);
    std::vector<Memory> carried(count);
    for (uint64_t iteration = 1;; ++iteration) {
      body_.run(inner, context);
      for (size_t i = 0; i < count; ++i) carried[i] = body_.take_result(inner, i);
      if (!is_true(body_.take_result(inner, count))) break;
      std::ranges::move(carried, inner.begin());
      throw_if_cancelled(context.launch);  // The body may have no task.
      if (std::has_single_bit(iteration)) reconsider(static_cast<int64_t>(iteration), context.pool);
    }
    for (size_t i = 0; i < count; ++i) frame[slots_.outputs[i]] = std::move(carried[i]);
  }

  void forecast_iterations(Forecast& forecast, double iterations) const override {
    body_.forecast(forecast, iterations);
  }

  Plan body_;
};

// Runs the loop as one kernel: in stretches, between which it can change tier or be cancelled.
class FusedWhileStep final : public WhileStep {
 public:
  FusedWhileStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings,
                 schedule::JoinedKernel loop)
      : WhileStep(task, std::move(slots), settings),
        longest_stretch_(loop.longest_stretch),
        tasks_(std::move(loop), settings) {}

 private:
  void iterate(Frame& frame, const Context& context) const override {
    const auto array = [&](size_t i) {
      if (i >= slots_.outputs.size()) return frame[slots_.inputs[i].slot].data();
      return (frame[slots_.outputs[i]] = make_overwritable(slots_.take(frame, i), context.pool))
          .data();
    };
    tasks_.run(slots_.inputs.size(), array, context,
               [&](JoinedTasks::Advance advance) { drive(advance, context.pool); });
  }

  void drive(JoinedTasks::Advance advance, ThreadPool& pool) const {
    const KernelCall& call = tasks_.call();
    const bool is_timed = call.may_be_long && call.may_be_native() && call.native() == nullptr;
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    for (int64_t iterations = 0;;) {
      const int64_t stretch =
          call.native() != nullptr ? longest_stretch_ : std::min(iterations + 8, longest_stretch_);
      if (!advance(stretch)) return;
      iterations += stretch;
      // Native code would have saved about half of the time so far.
      if (is_timed && (Clock::now() - start) / 2ns > call.kernel->estimated_compile_ns())
        call.kernel->compile();
      if (call.native() == nullptr || tasks_.calls_out()) reconsider(2 * iterations, pool);
    }
  }

  void forecast_iterations(Forecast& forecast, double iterations) const override {
    tasks_.forecast(forecast, iterations);
  }

  int64_t longest_stretch_;
  JoinedTasks tasks_;
};

}  // namespace

std::unique_ptr<Step> make_case_step(const schedule::ScheduledTask& task, Slots slots,
                                     const Settings& settings) {
  return std::make_unique<CaseStep>(task, std::move(slots), settings);
}

std::unique_ptr<Step> make_while_step(const schedule::ScheduledTask& task, Slots slots,
                                      const Settings& settings) {
  if (std::optional<schedule::JoinedKernel> loop =
          settings.optimize ? schedule::make_loop_kernel(task) : std::nullopt) {
    return std::make_unique<FusedWhileStep>(task, std::move(slots), settings, *std::move(loop));
  }
  return std::make_unique<PlannedWhileStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
