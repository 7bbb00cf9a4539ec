#include "pjrt/unfinished_call.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "base/thread_lane.h"

namespace nybble::pjrt {

struct alignas(64) UnfinishedCall::List {
  std::mutex mutex;
  std::vector<UnfinishedCall*> calls;
};

std::span<UnfinishedCall::List> UnfinishedCall::lists() {
  // Never destroyed: calls may finish while the process exits.
  static auto* const all = new PerProcess<std::array<List, kThreadLanes>>;
  return all->get();
}

UnfinishedCall::UnfinishedCall(const PJRT_Device& first_device,
                               std::span<const int64_t> other_devices, int launch_id)
    : first_device_(&first_device),
      client_(first_device.client),
      other_devices_(other_devices),
      launch_id_(launch_id),
      list_(&lists()[thread_lane()]) {
  const std::lock_guard lock(list_->mutex);
  list_->calls.push_back(this);
}

void UnfinishedCall::on_poison(std::function<void()> callback) {
  const std::lock_guard lock(list_->mutex);
  on_poison_ = std::move(callback);
}

void UnfinishedCall::finish() {
  if (std::exchange(is_finished_, true) || fork_depth_ != fork_depth()) return;
  const std::lock_guard lock(list_->mutex);
  std::erase(list_->calls, this);
}

bool UnfinishedCall::runs_on(const PJRT_Device& device) const {
  return &device == first_device_ ||
         (device.client == client_ && std::ranges::count(other_devices_, device.id()) > 0);
}

bool UnfinishedCall::poison(const PJRT_Device& device, int launch_id,
                            const std::exception_ptr& error) {
  UnfinishedCall* earliest = nullptr;
  std::unique_lock<std::mutex> keeps_earliest;
  for (List& list : lists()) {
    std::unique_lock lock(list.mutex);
    for (UnfinishedCall* call : list.calls) {
      if (call->launch_id_ != launch_id || !call->runs_on(device) || call->cancellation_.error() ||
          (earliest != nullptr && earliest->made_ <= call->made_)) {
        continue;
      }
      earliest = call;
      if (lock) keeps_earliest = std::move(lock);  // NOLINT(bugprone-use-after-move)
    }
  }
  if (earliest == nullptr) return false;
  earliest->cancellation_.cancel(error);
  const std::function<void()> callback = std::exchange(earliest->on_poison_, nullptr);
  keeps_earliest.unlock();
  if (callback) callback();
  return true;
}

}  // namespace nybble::pjrt
