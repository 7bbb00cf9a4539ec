#include "base/timeline.h"

#include <mutex>
#include <set>
#include <utility>

#include "base/os/fork.h"
#include "base/os/thread_name.h"
#include "base/os/threads.h"

namespace nybble {
namespace {

using Clock = Timeline::Clock;

struct Shared {
  ForkSafeMutex mutex;
  std::set<Label> labels;
  std::vector<Timeline*> timelines;
};

// Never destroyed: other threads may still run while the process exits.
Shared& shared() {
  static auto* const state = new Shared;
  return *state;
}

thread_local Span* innermost_span = nullptr;

}  // namespace

const Label* Label::of(Label label) {
  const std::scoped_lock lock(shared().mutex);
  return &*shared().labels.insert(std::move(label)).first;
}

Recording::Recording() {
  const std::scoped_lock lock(shared().mutex);
  shared().timelines.push_back(&timeline_);
  ++count_;
}

const Timeline& Recording::stop() {
  const std::scoped_lock lock(shared().mutex);
  count_ -= static_cast<int>(std::erase(shared().timelines, &timeline_));
  return timeline_;
}

Span::Span(const Label* label) : label_(label), parent_(std::exchange(innermost_span, this)) {}

Span::Span(const Span* helped) : Span(helped->label_) { helped_ = helped; }

Span* Span::innermost() { return innermost_span; }

void Span::record(Timeline& timeline, Clock::duration duration) const {
  Timeline::Thread& thread = timeline.threads[os::thread_id()];
  if (thread.name.empty()) thread.name = os::thread_name();
  const Clock::time_point helped = helped_ != nullptr ? helped_->start_ : Clock::time_point();
  if (helped_ != nullptr && helped == thread.helped) {
    thread.events.back().duration = start_ + duration - thread.events.back().start;
  } else if (timeline.event_count < Timeline::kMostEvents) {
    thread.events.push_back({label_, start_, duration});
    thread.helped = helped;
    ++timeline.event_count;
  }
  if (helped_ != nullptr) return;

  const auto add = [&](const Label* label, double share) {
    Timeline::Total& total = timeline.totals[label];
    ++total.calls;
    total.own += std::chrono::duration_cast<Clock::duration>((duration - in_children_) * share);
  };
  double weights = 0;
  for (const Part& part : parts_) weights += part.weight;
  if (weights == 0) return add(label_, 1);
  for (const Part& part : parts_) add(part.label, part.weight / weights);
}

Span::~Span() {
  const Clock::duration duration = Clock::now() - start_;
  try {
    const std::scoped_lock lock(shared().mutex);
    for (Timeline* timeline : shared().timelines) record(*timeline, duration);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the program matters more.
  }
  innermost_span = parent_;
  if (parent_ != nullptr) parent_->in_children_ += Clock::now() - start_;
}

}  // namespace nybble
