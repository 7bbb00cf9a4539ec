#include "runtime/event.h"

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/os/fork.h"

namespace nybble::runtime {

struct Event::State {
  ForkSafeMutex mutex;
  const uint32_t fork_depth = nybble::fork_depth();
  std::atomic<bool> ready = false;
  std::exception_ptr error;
  std::vector<Callback> callbacks;
};

Event Event::pending() {
  Event event;
  event.state_ = std::make_shared<State>();
  return event;
}

Event Event::failed(const std::exception_ptr& error) {
  Event event = pending();
  event.set(error);
  return event;
}

bool Event::set(const std::exception_ptr& error) const {
  // A callback or a woken thread may destroy this handle.
  const std::shared_ptr<State> state = state_;
  if (state == nullptr) return false;
  std::vector<Callback> callbacks;
  {
    const std::lock_guard lock(state->mutex);
    if (state->ready) return false;
    state->error = error;
    state->ready = true;
    callbacks.swap(state->callbacks);
  }
  state->ready.notify_all();
  for (Callback& callback : callbacks) std::exchange(callback, nullptr)(state->error);
  return true;
}

bool Event::state_is_ready() const {
  if (state_->ready.load(std::memory_order_acquire)) return true;
  if (state_->fork_depth == fork_depth()) return false;
  set(std::make_exception_ptr(
      Error(ErrorCode::FailedPrecondition,
            "the process forked before this was ready, and the work went on in the parent only")));
  return true;
}

std::exception_ptr Event::wait() const {
  if (state_ == nullptr) return nullptr;
  if (!state_is_ready()) state_->ready.wait(false, std::memory_order_acquire);
  return state_->error;
}

void Event::on_ready(Callback callback) const {
  if (!is_ready()) {
    const std::lock_guard lock(state_->mutex);
    if (!state_->ready) return state_->callbacks.push_back(std::move(callback));
  }
  callback(wait());
}

Event when_all(std::span<const Event> events) {
  if (events.empty()) return {};
  if (events.size() == 1) return events[0];
  Event all = Event::pending();
  const auto remaining = std::make_shared<std::atomic<size_t>>(events.size());
  const auto kept = std::make_shared<std::vector<Event>>(events.begin(), events.end());
  for (const Event& event : events) {
    event.on_ready([all, remaining, kept](const std::exception_ptr&) {
      if (remaining->fetch_sub(1) != 1) return;
      std::exception_ptr error;
      for (size_t i = 0; i < kept->size() && !error; ++i) error = (*kept)[i].wait();
      all.set(error);
    });
  }
  return all;
}

Event then(const Event& start, std::function<void()> work) {
  Event done = Event::pending();
  start.on_ready([done, work = std::move(work)](std::exception_ptr error) mutable {
    try {
      if (!error) work();
    } catch (...) {
      error = std::current_exception();
    }
    work = nullptr;  // What it holds is free before anybody hears that it is done.
    done.set(error);
  });
  return done;
}

}  // namespace nybble::runtime
