// A region that runs for each piece of some independent members, on whichever thread is free.
#include <cstring>

#include "ir/pieces.h"
#include "runtime/plan/plan.h"

namespace nybble::runtime {
namespace {

class InPieces final : public Forecast {
 public:
  InPieces(Forecast& whole, int64_t pieces) : whole_(whole), pieces_(pieces) {}

  void expect(const KernelCall& call, double times, int64_t /*sharers*/) override {
    whole_.expect(call, times * static_cast<double>(pieces_), pieces_);
  }

 private:
  Forecast& whole_;
  int64_t pieces_;
};

class PiecesStep final : public Step {
 public:
  PiecesStep(const schedule::ScheduledTask& task, Slots slots, const Settings& settings)
      : Step(std::move(slots)),
        node_(*task.node),
        attrs_(node_.attrs<ir::PiecesAttrs>()),
        body_(task.regions[0], settings),
        outputs_(plan_outputs(task, slots_)) {}

  void run(Frame& frame, const Context& context) const override {
    Frame operands;
    operands.reserve(slots_.inputs.size());
    for (const Slots::Input& input : slots_.inputs)
      operands.push_back(Memory::unowned(frame[input.slot].data(), frame[input.slot].size()));
    for (size_t i = 0; i < outputs_.size(); ++i)
      frame[slots_.outputs[i]] = outputs_[i].obtain(frame);

    run_lasting_tasks(attrs_.pieces(), context, [&](int64_t piece) {
      const auto first = static_cast<int32_t>(attrs_.first_member(piece));
      Frame inner = body_.new_frame();
      inner[0] = Memory::copy_of(&first, sizeof first);
      std::ranges::copy(operands, inner.begin() + 1);
      body_.run(inner, context);
      for (size_t i = 0; i < outputs_.size(); ++i)
        put_in_place(body_.take_result(inner, i), piece, i, frame[slots_.outputs[i]].data());
    });
  }

  void forecast(Forecast& forecast, double runs) const override {
    InPieces each(forecast, attrs_.pieces());
    body_.forecast(each, runs);
  }

 private:
  // A result may be the very part of the operand that the output has replaced.
  void put_in_place(const Memory& result, int64_t piece, size_t output, std::byte* whole) const {
    const int64_t member = attrs_.strides[output] * bit_width(node_.shapes[output].type) / 8;
    const int64_t bytes = outputs_[output].bytes;
    if (member == 0) {
      if (piece == 0) std::memcpy(whole, result.data(), bytes);
      return;
    }
    const int64_t first_new = piece * attrs_.piece_members;
    const int64_t repeated = first_new - attrs_.first_member(piece);
    for (int64_t row = 0; row < bytes / (attrs_.members * member); ++row) {
      std::memmove(whole + (row * attrs_.members + first_new) * member,
                   result.data() + (row * attrs_.piece_members + repeated) * member,
                   (attrs_.piece_members - repeated) * member);
    }
  }

  const ir::Node& node_;
  const ir::PiecesAttrs& attrs_;
  Plan body_;
  std::vector<Output> outputs_;
};

}  // namespace

std::unique_ptr<Step> make_pieces_step(const schedule::ScheduledTask& task, Slots slots,
                                       const Settings& settings) {
  return std::make_unique<PiecesStep>(task, std::move(slots), settings);
}

}  // namespace nybble::runtime
