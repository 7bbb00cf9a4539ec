#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>

namespace nybble::runtime {

// Something that happens once, or fails. Copies refer to the same event.
class Event {
 public:
  using Callback = std::function<void(const std::exception_ptr& error)>;

  // Has already happened, and costs no allocation.
  Event() = default;
  static Event pending();
  static Event failed(const std::exception_ptr& error);

  // Runs the callbacks on this thread. False if the event was not pending.
  bool set(const std::exception_ptr& error = nullptr) const;

  bool is_ready() const { return state_ == nullptr || state_is_ready(); }
  // Ready, and with no error.
  bool succeeded() const { return state_ == nullptr || (state_is_ready() && !wait()); }
  // Returns the error, if any.
  std::exception_ptr wait() const;
  // Runs at once if the event is ready. The callback must not throw.
  void on_ready(Callback callback) const;

 private:
  struct State;
  bool state_is_ready() const;

  std::shared_ptr<State> state_;
};

// Ready when all are, with the error of the first that fails.
Event when_all(std::span<const Event> events);

// Runs `work` once `start` has succeeded. The result carries the error of either.
Event then(const Event& start, std::function<void()> work);

}  // namespace nybble::runtime
