#include "runtime/plan/joined_tasks.h"

#include "runtime/launch.h"

namespace nybble::runtime {
namespace {

class BundleStep final : public Step {
 public:
  BundleStep(const ir::Graph& graph, const schedule::Bundle& bundle, Slots slots,
             const Settings& settings)
      : Step(std::move(slots)), tasks_(schedule::make_bundle_kernel(graph, bundle), settings) {
    for (const ir::Value output : bundle.outputs) output_bytes_.push_back(output.shape().bytes());
  }

  void run(Frame& frame, const Context& context) const override {
    std::optional<Span> span;
    if (Recording::is_any_on()) span.emplace(Label::of({"bundle of small kernels"}));
    const size_t inputs = slots_.inputs.size();
    const auto array = [&](size_t i) {
      if (i < inputs) return frame[slots_.inputs[i].slot].data();
      return (frame[slots_.outputs[i - inputs]] = Memory::allocate(output_bytes_[i - inputs]))
          .data();
    };
    tasks_.run(inputs + output_bytes_.size(), array, context,
               [](JoinedTasks::Advance advance) { advance(1); });
  }

  void forecast(Forecast& forecast, double runs) const override { tasks_.forecast(forecast, runs); }

 private:
  JoinedTasks tasks_;
  std::vector<int64_t> output_bytes_;
};

}  // namespace

JoinedTasks::JoinedTasks(schedule::JoinedKernel kernel, const Settings& settings)
    : constants_(std::move(kernel.constants)),
      scratch_bytes_(kernel.scratch_bytes),
      call_{kernel::Kernel::share(std::move(kernel.code)), settings.tier, kernel.native_ns,
            kernel.interpreted_ns, kernel.has_open_loops} {
  for (const schedule::JoinedKernel::OutsideTask& outside : kernel.outside_tasks)
    outside_.emplace_back(outside, settings);
  members_.reserve(kernel.members.size());
  for (const auto& [task, ns] : kernel.members)
    members_.emplace_back(TaskLabel(*task, TaskLabel::Place::InJoinedKernel), ns);
}

// Its kernels take nanoseconds, so a clock between them would be most of what it measured.
void JoinedTasks::share_out(Span& span) const {
  std::vector<Span::Part> parts;
  parts.reserve(members_.size());
  for (const auto& [label, ns] : members_) parts.push_back({label.get(), ns});
  span.share_out(std::move(parts));
}

void JoinedTasks::forecast(Forecast& forecast, double steps) const {
  forecast.expect(call_, steps, 1);
  for (const OutsideStep& step : outside_) step.forecast(forecast, steps);
}

void JoinedTasks::run(size_t arrays, FunctionRef<std::byte*(size_t)> array, const Context& context,
                      FunctionRef<void(Advance)> drive) const {
  if (Recording::is_any_on() && Span::innermost() != nullptr) share_out(*Span::innermost());
  const Memory scratch = Memory::allocate(scratch_bytes_);
  std::exception_ptr error;
  const auto serve = [&](int64_t number) -> int64_t {
    if (error || is_cancelled(context.launch)) return 0;
    try {
      if (number != schedule::JoinedKernel::kNoTask) outside_[number].run(scratch.data(), context);
    } catch (...) {
      error = std::current_exception();
    }
    return error ? 0 : 1;
  };
  kernel::CallOut call_out = serve;
  Addresses addresses(arrays + 2 + constants_.size());
  for (size_t i = 0; i < arrays; ++i) addresses[i] = array(i);
  addresses[arrays] = scratch.data();
  addresses[arrays + 1] = reinterpret_cast<std::byte*>(&call_out);
  for (size_t i = 0; i < constants_.size(); ++i) addresses[arrays + 2 + i] = constants_[i].data();
  drive([&](int64_t steps) {
    call_.run(addresses.data(), 0, steps);
    if (error) std::rethrow_exception(error);
    throw_if_cancelled(context.launch);
    return *scratch.data() != std::byte{0};
  });
}

std::unique_ptr<Step> make_bundle_step(const ir::Graph& graph, const schedule::Bundle& bundle,
                                       Slots slots, const Settings& settings) {
  return std::make_unique<BundleStep>(graph, bundle, std::move(slots), settings);
}

}  // namespace nybble::runtime
