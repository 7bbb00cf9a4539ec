#include "kernel/native/stage_loops.h"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "base/arithmetic.h"
#include "kernel/native/stage_plan.h"

namespace nybble::kernel {
namespace {

// The steps that pass through a stage together.
constexpr int64_t kLeastSteps = 4;
constexpr int64_t kMostSteps = 32;

// Where the values of one step wait.
class Slots {
 public:
  Slots(const Code& code, const StagePlan& plan) {
    std::map<int64_t, std::vector<int64_t>> vacant;  // By size.
    std::multimap<int, int32_t> by_last_stage;
    for (const auto& [id, first_stage, last_stage] : plan.passed) {
      while (!by_last_stage.empty() && by_last_stage.begin()->first < first_stage) {
        const int32_t dead = by_last_stage.extract(by_last_stage.begin()).mapped();
        vacant[size_of(code, dead)].push_back(offsets_[dead]);
      }
      const int64_t size = size_of(code, id);
      std::vector<int64_t>& fitting = vacant[size];
      if (fitting.empty()) fitting.push_back(std::exchange(bytes_, bytes_ + size));
      offsets_[id] = fitting.back();
      fitting.pop_back();
      by_last_stage.emplace(last_stage, id);
    }
  }

  int64_t bytes() const { return bytes_; }
  bool holds(int32_t id) const { return offsets_.contains(id); }
  int64_t offset(int32_t id) const { return offsets_.at(id); }

  // A mask waits as integers as wide as what it compared.
  static Type type_of(const Code& code, int32_t id) {
    if (code[id].type != Type::Mask) return code[id].type;
    return compared_bits(code, id) == 64 ? Type::I64 : Type::I32;
  }

 private:
  static int64_t size_of(const Code& code, int32_t id) {
    return std::max<int64_t>(std::bit_ceil(code[id].lanes) * bit_width(type_of(code, id)) / 8, 32);
  }

  std::unordered_map<int32_t, int64_t> offsets_;
  int64_t bytes_ = 0;
};

class Stager {
 public:
  explicit Stager(const Code& code) : code_(code), copies_(code.size(), kNone) {}

  Code run() {
    for (int32_t id = 0; id < code_.size(); ++id) {
      const StagePlan plan = plan_stages(code_, id);
      const Slots slots(code_, plan);
      if (plan.stages.size() < 2 || kLeastSteps * slots.bytes() > kStackBytes) {
        copy(id);
        continue;
      }
      write_loop(plan, slots);
      id = plan.close;
    }
    return std::move(staged_);
  }

 private:
  int32_t write(const Instruction& in) {
    staged_.push_back(in);
    return static_cast<int32_t>(staged_.size()) - 1;
  }

  int32_t constant(int64_t bits, Type type = Type::I64, uint8_t lanes = 1) {
    return write({.prim = Prim::Constant, .type = type, .lanes = lanes, .immediate = bits});
  }

  int32_t scalar(Prim prim, int32_t a, int32_t b) {
    return write({prim, Type::I64, 1, 0, {a, b, kNone}});
  }

  void copy(int32_t id) {
    Instruction in = code_[id];
    for (int32_t& operand : in.operands) operand = operand == kNone ? kNone : copies_[operand];
    copies_[id] = write(in);
  }

  void write_loop(const StagePlan& plan, const Slots& slots) {
    const int32_t begin = copies_[code_[plan.loop].operands[0]];
    const int32_t end = copies_[code_[plan.loop].operands[1]];
    const int32_t steps =
        constant(std::min(kStackBytes / std::max<int64_t>(slots.bytes(), 1), kMostSteps));
    const int32_t stack = write({.prim = Prim::Argument, .immediate = kStackArgument});
    const int32_t next = scalar(Prim::Variable, begin, kNone);
    write({Prim::Repeat});
    const int32_t first = scalar(Prim::Get, next, kNone);
    const int32_t count = scalar(Prim::Min, scalar(Prim::Sub, end, first), steps);
    for (const std::vector<Statement>& stage : plan.stages) {
      const int32_t step =
          write({Prim::Loop, Type::I64, 1, 0, {constant(0), count, kNone}, kUnfenced});
      std::fill(copies_.begin() + plan.loop, copies_.begin() + plan.close, kNone);
      copies_[plan.loop] = scalar(Prim::Add, first, step);
      row_ = scalar(Prim::Add, stack, scalar(Prim::Mul, step, constant(slots.bytes())));
      write_stage(stage, slots);
      write({Prim::Close});
    }
    const int32_t after = scalar(Prim::Add, first, count);
    scalar(Prim::Set, next, after);
    const int32_t goes_on = write({Prim::Less, Type::Mask, 1, 0, {after, end, kNone}});
    write({Prim::ExitUnless, Type::Mask, 1, 0, {goes_on, kNone, kNone}});
    write({Prim::Close});
  }

  void write_stage(std::span<const Statement> stage, const Slots& slots) {
    bool has_stored = false;
    for (const Statement& statement : stage) {
      // A store may replace what is loaded again.
      if (statement.stores && !std::exchange(has_stored, true)) {
        for (const Statement& later : std::span(&statement, std::to_address(stage.end())))
          fetch_operands(later, statement.first, slots);
      }
      fetch_operands(statement, statement.first, slots);
      for (int32_t id = statement.first; id <= statement.last; ++id) copy(id);
      if (slots.holds(statement.first)) put_away(statement.first, slots);
    }
  }

  // Those from before position `limit` that the stage lacks.
  void fetch_operands(const Statement& statement, int32_t limit, const Slots& slots) {
    for (int32_t id = statement.first; id <= statement.last; ++id) {
      for (const int32_t operand : code_[id].operands) {
        if (operand == kNone || operand >= limit || copies_[operand] != kNone) continue;
        if (slots.holds(operand)) {
          take_back(operand, slots);
        } else {
          fetch_operands({operand, operand}, operand, slots);
          copy(operand);
        }
      }
    }
  }

  Instruction access(Prim prim, int32_t id, const Slots& slots) {
    const Type type = Slots::type_of(code_, id);
    const int32_t address = scalar(Prim::Add, row_, constant(slots.offset(id)));
    const auto width = static_cast<uint8_t>(bit_width(type));
    return {prim, type, code_[id].lanes, width, {address, kNone, kNone}, 0, 1};
  }

  void put_away(int32_t id, const Slots& slots) {
    Instruction store = access(Prim::Store, id, slots);
    store.operands[1] = copies_[id];
    if (code_[id].type == Type::Mask) {
      const int32_t ones =
          constant(static_cast<int64_t>(low_mask(store.width)), store.type, store.lanes);
      const int32_t zeros = constant(0, store.type, store.lanes);
      store.operands[1] =
          write({Prim::Select, store.type, store.lanes, 0, {copies_[id], ones, zeros}});
    }
    write(store);
  }

  void take_back(int32_t id, const Slots& slots) {
    const Instruction load = access(Prim::Load, id, slots);
    copies_[id] = write(load);
    if (code_[id].type != Type::Mask) return;
    const int32_t zeros = constant(0, load.type, load.lanes);
    copies_[id] = write({Prim::Less, Type::Mask, load.lanes, 0, {copies_[id], zeros, kNone}});
  }

  const Code& code_;
  Code staged_;
  std::vector<int32_t> copies_;
  int32_t row_ = kNone;  // The address of the slots of the step in hand.
};

}  // namespace

Code stage_loops(const Code& code) { return Stager(code).run(); }

}  // namespace nybble::kernel
