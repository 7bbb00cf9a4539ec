#include "scaling/replay.h"

#include <algorithm>
#include <bit>
#include <list>
#include <optional>
#include <queue>

#include "base/arithmetic.h"

namespace nybble::scaling {
namespace {

constexpr double kWatchSeconds = 200e-6;
// A core has about this many independent cache misses under way.
constexpr double kMissesAtOnce = 8;

struct Loop {
  struct Share {
    int64_t next;
    int64_t end;
  };

  const Item* item;
  const Loop* parent;
  int caller;
  int64_t unfinished;
  std::vector<Share> shares;
  double ends = 0;  // Threads report to one cache line, in turn.

  bool is_inside(const Loop* other) const {
    return this == other || (parent != nullptr && parent->is_inside(other));
  }
};

struct Frame {
  const Job* job;
  Loop* loop = nullptr;  // Whose task this is.
  size_t next = 0;
  Loop* awaited = nullptr;
};

struct Thread {
  std::vector<Frame> stack;
  std::optional<double> idle_since;
};

class Replay {
 public:
  Replay(const Trace& trace, const Model& model) : model_(model), threads_(model.cores) {
    prediction_.task_seconds.resize(trace.tasks.size());
    threads_[0].stack.push_back({&trace.main});
    for (int i = 1; i < model.cores; ++i) threads_[i].idle_since = 0;
    ready_.emplace(0, 0);
  }

  Prediction run() {
    while (!ready_.empty()) {
      const auto [time, self] = ready_.top();
      ready_.pop();
      now_ = time;
      if (const std::optional<double> later = advance(self)) {
        ready_.emplace(*later, self);
      } else {
        threads_[self].idle_since = now_;
      }
    }
    return prediction_;
  }

 private:
  // Does the thread's next thing, and says when that ends. Nothing if it has to wait.
  std::optional<double> advance(int self) {
    std::vector<Frame>& stack = threads_[self].stack;
    if (stack.empty()) return help(self, nullptr);
    Frame& frame = stack.back();
    if (frame.awaited != nullptr) {
      if (frame.awaited->unfinished > 0) return help(self, frame.awaited);
      const double ends = std::max(now_, frame.awaited->ends);
      loops_.remove_if([&](const Loop& loop) { return &loop == frame.awaited; });
      frame.awaited = nullptr;
      return ends;
    }
    if (frame.loop == nullptr) {
      if (frame.next > 0)
        prediction_.task_seconds[(*frame.job)[frame.next - 1].task] += now_ - prediction_.seconds;
      prediction_.seconds = now_;
    }
    if (frame.next == frame.job->size())
      return frame.loop == nullptr ? std::nullopt : std::optional(finish(self));
    const Item& item = (*frame.job)[frame.next++];
    return item.loop.empty() ? work(item) : open(self, frame, item);
  }

  // Memory serves one stretch after another, at its full speed.
  double work(const Item& item) {
    prediction_.busy_seconds += item.seconds;
    if (item.bytes == 0) return now_ + item.seconds;
    const double transfer = item.bytes / model_.bytes_per_second;
    prediction_.memory_seconds += transfer;
    memory_free_ = std::max(memory_free_, now_) + transfer;
    return std::max(now_ + item.seconds, memory_free_);
  }

  double open(int self, Frame& frame, const Item& item) {
    const int64_t count = std::ssize(item.loop);
    const int64_t width = std::min<int64_t>(count, model_.cores);
    Loop& loop = loops_.emplace_back(Loop{&item, frame.loop, self, count});
    for (int64_t i = 0; i < width; ++i)
      loop.shares.push_back({ceil_div(count * i, width), ceil_div(count * (i + 1), width)});
    frame.awaited = &loop;
    const double announced = now_ + line() + every_share(loop);

    size_t demand = 0;
    for (const Loop& other : loops_) demand += other.shares.size() - 1;
    unsigned sleepers = 0;
    for (size_t i = 0; i < threads_.size(); ++i) {
      const auto& [stack, idle_since] = threads_[i];
      if (!idle_since || !(stack.empty() ? i <= demand : loop.is_inside(stack.back().awaited)))
        continue;
      // Each thread that wakes rouses two more.
      const int relays = is_asleep(i) ? std::bit_width(++sleepers + 1) - 1 : 0;
      resume(i, announced + line() + relays * model_.hand_offs.wake);
    }
    return announced;
  }

  std::optional<double> help(int self, const Loop* within) {
    std::vector<Loop*> open;
    for (Loop& loop : loops_) {
      if (within == nullptr || loop.is_inside(within)) open.push_back(&loop);
    }
    for (size_t i = 0; i < open.size(); ++i) {
      Loop& loop = *open[((within == nullptr ? self : 0) + i) % open.size()];
      if (claim(self, loop)) return now_ + (self == loop.caller ? 0 : 2 * line());
    }
    return std::nullopt;
  }

  // From the thread's own share, or else the next that has a task.
  bool claim(int self, Loop& loop) {
    const size_t own = self == loop.caller ? 0 : self;
    for (size_t i = 0; i < loop.shares.size(); ++i) {
      Loop::Share& share = loop.shares[(own + i) % loop.shares.size()];
      if (share.next == share.end) continue;
      threads_[self].stack.push_back({&loop.item->loop[share.next++], &loop});
      return true;
    }
    return false;
  }

  double finish(int self) {
    Loop& loop = *threads_[self].stack.back().loop;
    threads_[self].stack.pop_back();
    --loop.unfinished;
    if (claim(self, loop)) return now_ + line();
    const double ends = loop.ends = std::max(loop.ends, now_ + every_share(loop)) + line();
    if (loop.unfinished == 0 && threads_[loop.caller].idle_since)
      resume(loop.caller, ends + (is_asleep(loop.caller) ? model_.hand_offs.wake : line()));
    return ends;
  }

  void resume(size_t thread, double time) {
    threads_[thread].idle_since.reset();
    ready_.emplace(time, thread);
  }

  bool is_asleep(size_t thread) const {
    return now_ - threads_[thread].idle_since.value_or(now_) > kWatchSeconds;
  }
  double line() const { return model_.hand_offs.line; }
  double every_share(const Loop& loop) const {
    return line() * static_cast<double>(loop.shares.size()) / kMissesAtOnce;
  }

  using Event = std::pair<double, int>;  // When a thread goes on.

  Model model_;
  std::vector<Thread> threads_;
  std::list<Loop> loops_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> ready_;
  double now_ = 0;
  double memory_free_ = 0;
  Prediction prediction_;
};

}  // namespace

Prediction replay(const Trace& trace, const Model& model) { return Replay(trace, model).run(); }

}  // namespace nybble::scaling
