#pragma once

#include <chrono>
#include <functional>
#include <span>

#include "pjrt/client.h"
#include "runtime/cancellation.h"

namespace nybble::pjrt {

// Keeps a call where Device_PoisonExecution finds it.
class UnfinishedCall {
 public:
  // `other_devices` are ids, and outlive this.
  UnfinishedCall(const PJRT_Device& first_device, std::span<const int64_t> other_devices,
                 int launch_id);
  ~UnfinishedCall() { finish(); }
  UnfinishedCall(const UnfinishedCall&) = delete;
  UnfinishedCall& operator=(const UnfinishedCall&) = delete;

  runtime::Cancellation& cancellation() { return cancellation_; }
  // For a call that waits for its turn, and so would not notice.
  void on_poison(std::function<void()> callback);
  // From now on it is not found.
  void finish();

  // Cancels the earliest call on the device with that id. False if there is none.
  static bool poison(const PJRT_Device& device, int launch_id, const std::exception_ptr& error);

 private:
  struct List;
  static std::span<List> lists();

  bool runs_on(const PJRT_Device& device) const;

  const PJRT_Device* first_device_;  // Both may be gone, and are only compared.
  const PJRT_Client* client_;
  std::span<const int64_t> other_devices_;
  int launch_id_;
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
  uint32_t fork_depth_ = fork_depth();
  List* list_;
  bool is_finished_ = false;
  runtime::Cancellation cancellation_;
  std::function<void()> on_poison_;
};

}  // namespace nybble::pjrt
