#include "pjrt/later_call.h"

#include "runtime/dispatch_queue.h"
#include "runtime/spare_threads.h"

namespace nybble::pjrt {
namespace {

using runtime::Contents;
using runtime::Event;

class LaterCall {
 public:
  // Fills in `results` at once.
  LaterCall(Call call, std::vector<Contents>& results)
      : call_(std::move(call)), start_(call_->ready()), promises_(results.size()) {
    for (size_t i = 0; i < results.size(); ++i) results[i] = promises_[i].contents();
  }

  const Event& start() const { return start_; }
  const Event& done() const { return done_; }

  // Once it may start or is cancelled. Only the first to come does anything.
  void settle() {
    if (is_taken_.exchange(true)) return;
    std::vector<Memory> memories;
    std::exception_ptr error = call_->cancellation().error();
    if (!error) error = start_.wait();
    try {
      if (!error) memories = call_->run();
    } catch (...) {
      error = std::current_exception();
    }
    call_->unfinished()->finish();
    call_.reset();
    for (size_t i = 0; i < promises_.size(); ++i) {
      runtime::Promise promise = std::move(promises_[i]);
      error ? promise.fail(error) : promise.set(std::move(memories[i]));
    }
    done_.set(error);
  }

 private:
  std::optional<Call> call_;
  Event start_;
  Event done_ = Event::pending();
  std::vector<runtime::Promise> promises_;
  std::atomic<bool> is_taken_ = false;
};

}  // namespace

Event run_later(Call call, const Compiled& compiled, std::vector<Contents>& results) {
  const std::shared_ptr<UnfinishedCall> unfinished = call.unfinished();
  if (!compiled.has_effects) unfinished->cancellation().detach();
  const auto later = std::make_shared<LaterCall>(std::move(call), results);
  unfinished->on_poison([weak = std::weak_ptr(later)] {
    if (const std::shared_ptr<LaterCall> waiting = weak.lock()) waiting->settle();
  });
  const auto task = [later] {
    later->start().wait();
    later->settle();
  };
  // A callback may wait for a program of its own, so it must not hold up the queue.
  compiled.has_effects ? runtime::run_on_spare_thread(task)
                       : runtime::dispatch_after(later->start(), task);
  return later->done();
}

Event fail_cancelled(Call call, std::vector<Contents>& results) {
  LaterCall cancelled(std::move(call), results);
  cancelled.settle();
  return cancelled.done();
}

}  // namespace nybble::pjrt
