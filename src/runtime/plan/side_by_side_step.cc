#include "runtime/plan/side_by_side_step.h"

#include "base/worker_team.h"
#include "runtime/launch.h"

namespace nybble::runtime {
namespace {

class SideBySideStep final : public Step {
 public:
  explicit SideBySideStep(std::vector<std::unique_ptr<Step>> members)
      : Step({}), members_(std::move(members)) {}

  void run(Frame& frame, const Context& context) const override {
    // This may be the one thread that hears of Ctrl-C, while another runs an endless member.
    const auto listen = [&] { is_cancelled(context.launch); };
    const WhileWaiting listening(listen);
    context.pool.parallel_for(std::ssize(members_),
                              [&](int64_t member) { members_[member]->run(frame, context); });
  }

  void forecast(Forecast& forecast, double runs) const override {
    for (const auto& member : members_) member->forecast(forecast, runs);
  }

 private:
  std::vector<std::unique_ptr<Step>> members_;
};

}  // namespace

std::unique_ptr<Step> make_side_by_side_step(std::vector<std::unique_ptr<Step>> members) {
  return std::make_unique<SideBySideStep>(std::move(members));
}

}  // namespace nybble::runtime
