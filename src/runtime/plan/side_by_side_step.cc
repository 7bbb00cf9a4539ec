#include "runtime/plan/side_by_side_step.h"

namespace nybble::runtime {
namespace {

class SideBySideStep final : public Step {
 public:
  explicit SideBySideStep(std::vector<std::unique_ptr<Step>> members)
      : Step({}), members_(std::move(members)) {}

  void run(Frame& frame, const Context& context) const override {
    run_lasting_tasks(std::ssize(members_), context,
                      [&](int64_t member) { members_[member]->perform(frame, context); });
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
