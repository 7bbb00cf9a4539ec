#include "kernel/native/stage_plan.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace nybble::kernel {
namespace {

// In cycles. A stage ends between these two lengths of chain, where the fewest values are alive.
constexpr int kShortestChain = 18;
constexpr int kLongestChain = 36;
constexpr int64_t kLeastTrips = 4;

int latency(const Instruction& in) {
  switch (in.prim) {
    case Prim::Div:
    case Prim::Sqrt:
    case Prim::Gather:
      return 14;
    case Prim::Variable:
    case Prim::Get:
    case Prim::Set:
    case Prim::Bitcast:
      return 0;
    case Prim::Mul:
    case Prim::Fma:
    case Prim::Convert:
    case Prim::ConvertUnsigned:
      return 4;
    case Prim::Select:
      return 2;
    default:
      return is_float(in.type) ? 3 : 1;
  }
}

class Planner {
 public:
  Planner(const Code& code, int32_t loop) : code_(code), plan_{loop} {}

  StagePlan run() {
    if (!find_statements()) return {};
    stages_.resize(statements_.size());
    if (!cut()) return {};
    while (delay_statements()) {
    }
    plan_.stages.resize(stages_.back() + 1);
    std::vector<int> last_stages = stages_;
    for (size_t i = 0; i < statements_.size(); ++i) {
      plan_.stages[stages_[i]].push_back(statements_[i]);
      for (const int source : sources_[i])
        last_stages[source] = std::max(last_stages[source], stages_[i]);
    }
    std::erase_if(plan_.stages, [](const auto& stage) { return stage.empty(); });
    for (size_t i = 0; i < statements_.size(); ++i) {
      if (last_stages[i] > stages_[i])
        plan_.passed.push_back({statements_[i].first, stages_[i], last_stages[i]});
    }
    std::ranges::sort(plan_.passed, {},
                      [](const auto& x) { return std::pair(x.first_stage, x.id); });
    return std::move(plan_);
  }

 private:
  bool is_remade(const Instruction& in) const {
    const bool is_cheap =
        in.prim == Prim::Load
            ? in.step == 1 && !has_stored_
            : in.prim == Prim::Splat || (in.lanes == 1 && in.type == Type::I64 &&
                                         (in.prim == Prim::Add || in.prim == Prim::Mul ||
                                          in.prim == Prim::Sub || in.prim == Prim::Min));
    return is_cheap && std::ranges::none_of(in.operands,
                                            [&](int32_t id) { return statement_of_.contains(id); });
  }

  // False unless the loop is an innermost one.
  bool find_statements() {
    for (int32_t id = plan_.loop + 1, depth = 0;; ++id) {
      const Instruction& in = code_[id];
      if (in.prim == Prim::Loop || in.prim == Prim::Repeat) return false;
      if (depth == 0 && in.prim == Prim::Close) {
        plan_.close = id;
        return !statements_.empty();
      }
      if (depth == 0) {
        if (is_remade(in)) continue;
        statement_of_[id] = static_cast<int>(statements_.size());
        statements_.push_back({id, id});
        sources_.emplace_back();
      }
      depth += in.prim == Prim::If ? 1 : in.prim == Prim::Close ? -1 : 0;
      const int own = static_cast<int>(statements_.size()) - 1;
      statements_[own].last = id;
      statements_[own].stores |= in.prim == Prim::Store;
      has_stored_ |= in.prim == Prim::Store;
      for (const int32_t operand : in.operands) {
        const auto source = statement_of_.find(operand);
        if (source != statement_of_.end()) sources_[own].push_back(source->second);
      }
      if (in.prim == Prim::Variable) touches_[id].push_back(own);
      if (in.prim == Prim::Get || in.prim == Prim::Set) touches_[in.operands[0]].push_back(own);
      // A chain runs on through a variable.
      if (in.prim == Prim::Get && touches_[in.operands[0]].size() > 1)
        sources_[own].push_back(touches_[in.operands[0]].rbegin()[1]);
    }
  }

  // The values that are alive before each statement.
  std::vector<int> count_alive() const {
    std::vector<int> changes(statements_.size() + 1);
    std::vector<bool> is_used(statements_.size());
    for (size_t i = statements_.size(); i-- > 0;) {
      for (const int source : sources_[i]) {
        if (is_used[source]) continue;
        is_used[source] = true;
        ++changes[source + 1];
        --changes[i + 1];
      }
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return changes;
  }

  bool cut() {
    const std::vector<int> alive = count_alive();
    std::vector<int> chains(statements_.size());
    int stage = 0;
    int longest = 0;
    for (int first = 0, best = kNone, i = 0; i < statements_.size(); ++i) {
      stages_[i] = stage;
      chains[i] = 0;
      for (const int source : sources_[i]) {
        if (source >= first && source != i) chains[i] = std::max(chains[i], chains[source]);
      }
      chains[i] += latency(code_[statements_[i].first]);
      if (longest >= kShortestChain && (best == kNone || alive[i] <= alive[best])) best = i;
      longest = std::max(longest, chains[i]);
      if (longest <= kLongestChain || best == kNone) continue;
      first = std::exchange(best, kNone);
      i = first - 1;
      longest = 0;
      ++stage;
    }
    // A short remainder is not worth a loop.
    if (stage > 0 && longest < kShortestChain / 2) {
      std::ranges::replace(stages_, stage, stage - 1);
      --stage;
    }
    return stage > 0;
  }

  // Stores keep their order, in the last stage. All that touches one variable shares a stage.
  bool delay_statements() {
    bool has_changed = false;
    const auto delay = [&](int statement, int stage) {
      has_changed |= stages_[statement] < stage;
      stages_[statement] = std::max(stages_[statement], stage);
    };
    for (const auto& [variable, statements] : touches_) {
      const int last = std::ranges::max(statements, {}, [&](int i) { return stages_[i]; });
      for (const int statement : statements) delay(statement, stages_[last]);
    }
    for (int i = 0; i < statements_.size(); ++i) {
      if (statements_[i].stores) delay(i, stages_.back());
      for (const int source : sources_[i]) delay(i, stages_[source]);
    }
    return has_changed;
  }

  const Code& code_;
  StagePlan plan_;
  std::vector<Statement> statements_;
  std::unordered_map<int32_t, int> statement_of_;
  std::vector<std::vector<int>> sources_;  // For each statement, those whose values it uses.
  std::unordered_map<int32_t, std::vector<int>> touches_;  // By variable.
  std::vector<int> stages_;
  bool has_stored_ = false;
};

}  // namespace

StagePlan plan_stages(const Code& code, int32_t id) {
  const Instruction& loop = code[id];
  if (loop.prim != Prim::Loop || loop.immediate != kUnfenced) return {};
  const Instruction& begin = code[loop.operands[0]];
  const Instruction& end = code[loop.operands[1]];
  if (begin.prim == Prim::Constant && end.prim == Prim::Constant &&
      end.immediate - begin.immediate < kLeastTrips) {
    return {};
  }
  return Planner(code, id).run();
}

}  // namespace nybble::kernel
