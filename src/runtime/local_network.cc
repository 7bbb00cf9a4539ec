#include "runtime/local_network.h"

#include "base/error.h"
#include "runtime/host_signals.h"
#include "runtime/spare_threads.h"

namespace nybble::runtime {

void LocalNetwork::abandon(const std::exception_ptr& error) {
  if (!error_) error_ = error;
  for (auto& [address, mailbox] : mailboxes_) mailbox.filled.notify_all();
}

void LocalNetwork::stop_running() {
  if (--running_ > 0 || error_) return;
  try {
    fail(ErrorCode::FailedPrecondition,
         "deadlock: a device waits for data that no other will send; every device of a group "
         "must reach the same collectives in the same order");
  } catch (...) {
    abandon(std::current_exception());
  }
}

void LocalNetwork::wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                        FunctionRef<bool()> is_over) {
  // The devices that run then fail, which ends the wait.
  if (cancellation_ != nullptr && !wait_unless_interrupted(changed, lock, is_over))
    cancellation_->interrupt();
  changed.wait(lock, is_over);
}

void LocalNetwork::send(const Address& address, Tensor array) {
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = mailboxes_[address];
  mailbox.arrays.emplace(mailbox.sent, std::move(array));
  if (mailbox.sent++ >= mailbox.claimed) return;
  ++running_;
  lock.unlock();
  mailbox.filled.notify_all();
}

Tensor LocalNetwork::receive(const Address& address, const Shape& shape) {
  std::unique_lock lock(mutex_);
  Mailbox& mailbox = mailboxes_[address];
  const int64_t number = mailbox.claimed++;
  if (number >= mailbox.sent) stop_running();
  wait(mailbox.filled, lock, [&] { return error_ || number < mailbox.sent; });
  if (error_) std::rethrow_exception(error_);
  Tensor array = std::move(mailbox.arrays.extract(number).mapped());
  require(array.shape == shape, "expected to receive {}, but got {}", shape, array.shape);
  return array;
}

void LocalNetwork::throw_if_failed() {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
}

void LocalNetwork::run_side_by_side(int64_t count, FunctionRef<void(int64_t)> device) {
  int64_t unfinished = count;
  std::condition_variable finished;
  // The last device to finish passes its place among the running back to the caller.
  const auto finish = [&](const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    if (error) abandon(error);
    if (--unfinished > 0) return stop_running();
    finished.notify_one();
  };
  const auto run = [&](int64_t index) {
    std::exception_ptr error;
    try {
      device(index);
    } catch (...) {
      error = std::current_exception();
    }
    finish(error);
  };

  std::unique_lock lock(mutex_);
  running_ += count - 1;
  lock.unlock();
  for (int64_t index = 1; index < count; ++index) {
    try {
      run_on_spare_thread([&run, index] { run(index); });
    } catch (...) {
      finish(std::current_exception());
    }
  }
  run(0);
  lock.lock();
  wait(finished, lock, [&] { return unfinished == 0; });
  if (error_) std::rethrow_exception(error_);
}

}  // namespace nybble::runtime
