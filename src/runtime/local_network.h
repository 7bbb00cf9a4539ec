#pragma once

#include <condition_variable>
#include <exception>
#include <map>
#include <mutex>

#include "runtime/launch.h"

namespace nybble::runtime {

// Devices as threads of this process, which pass each other references to their memory. It counts
// the devices that can still act, so that a deadlock becomes an error.
class LocalNetwork final : public Network {
 public:
  // A device that waits cancels the call if the host is interrupted.
  explicit LocalNetwork(Cancellation* cancellation = nullptr) : cancellation_(cancellation) {}

  void send(const Address& address, Tensor array) override;
  Tensor receive(const Address& address, const Shape& shape) override;
  void run_side_by_side(int64_t count, FunctionRef<void(int64_t)> device) override;

  void throw_if_failed();

 private:
  // The n-th receiver gets the n-th array.
  struct Mailbox {
    int64_t sent = 0;
    int64_t claimed = 0;
    std::map<int64_t, Tensor> arrays;
    std::condition_variable filled;
  };

  // These need the lock.
  void stop_running();
  void abandon(const std::exception_ptr& error);
  void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
            FunctionRef<bool()> is_over);

  Cancellation* cancellation_;
  std::mutex mutex_;
  std::map<Address, Mailbox> mailboxes_;
  int64_t running_ = 1;
  std::exception_ptr error_;
};

}  // namespace nybble::runtime
