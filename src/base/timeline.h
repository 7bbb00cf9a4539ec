// What each thread does and when, for profilers. It costs one load while nothing records.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <string>
#include <vector>

namespace nybble {

struct Label {
  // Equal labels have one address, which lasts as long as the process.
  static const Label* of(Label label);
  auto operator<=>(const Label&) const = default;

  std::string name;
  std::string source;
  // Of one call, or 0 if unknown.
  int64_t flops = 0;
  int64_t bytes = 0;
  bool is_estimated = false;  // Its time is a guessed share of another's, and has no calls.
};

struct Timeline {
  using Clock = std::chrono::steady_clock;

  struct Event {
    const Label* label;
    Clock::time_point start;
    Clock::duration duration;
  };
  struct Thread {
    std::string name;
    std::vector<Event> events;
    Clock::time_point helped{};  // When the span began that its last event helped with, if any.
  };
  struct Total {
    int64_t calls = 0;
    Clock::duration own{};  // Without the spans within it, and without helpers.
  };

  // The totals count the later ones too.
  static constexpr int64_t kMostEvents = 1'000'000;

  std::map<int, Thread> threads;  // By the system's id.
  std::map<const Label*, Total> totals;
  int64_t event_count = 0;
};

// Collects the spans of every thread, until it is stopped or destroyed. There may be several.
class Recording {
 public:
  Recording();
  ~Recording() { stop(); }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  const Timeline& stop();

  static bool is_any_on() { return count_.load(std::memory_order_relaxed) > 0; }

 private:
  static inline std::atomic<int> count_;
  Timeline timeline_;
};

// The time from its construction to its destruction, on one thread.
class Span {
 public:
  struct Part {
    const Label* label;
    double weight;
  };

  explicit Span(const Label* label);
  // This thread does some of another's work.
  explicit Span(const Span* helped);
  ~Span();
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

  // Of this thread, or null.
  static Span* innermost();
  // In the totals, its own time goes to these instead.
  void share_out(std::vector<Part> parts) { parts_ = std::move(parts); }

 private:
  void record(Timeline& timeline, Timeline::Clock::duration duration) const;

  const Label* label_;
  const Span* helped_ = nullptr;
  Span* parent_;
  std::vector<Part> parts_;
  Timeline::Clock::duration in_children_{};
  Timeline::Clock::time_point start_ = Timeline::Clock::now();
};

}  // namespace nybble
