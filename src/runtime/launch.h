// What one run sees of the world outside its program: its device, its peers and the host.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "base/tensor.h"
#include "runtime/cancellation.h"

namespace nybble::schedule {
struct ScheduledTask;
}

namespace nybble::runtime {

namespace ffi {
struct Attributes;
}

// The way of a stream of arrays from one device to another.
struct Address {
  int64_t from;
  int64_t to;
  int64_t channel;

  auto operator<=>(const Address&) const = default;
};

// Carries arrays between the devices of one launch. Every collective is built on this.
class Network {
 public:
  virtual ~Network() = default;

  // Never waits. Arrays with one address arrive in order.
  virtual void send(const Address& address, Tensor array) = 0;
  // Fails once another device has, if nobody is left to send, or if another shape was sent.
  virtual Tensor receive(const Address& address, const Shape& shape) = 0;
  // Runs device(0) to device(count - 1) at the same time, and rethrows the first failure.
  virtual void run_side_by_side(int64_t count, FunctionRef<void(int64_t)> device) = 0;
};

// The other end of a program's send, recv, infeed and outfeed. Several devices may call at once.
class Host {
 public:
  virtual ~Host() = default;

  virtual void send(int64_t device, int64_t channel, const Tensor& array) = 0;
  virtual Tensor receive(int64_t device, int64_t channel, const Shape& shape) = 0;
  virtual void outfeed(int64_t device, const Tensor& array) = 0;
  virtual Tensor infeed(int64_t device) = 0;
};

// See Settings::watches_tasks.
class TaskWatcher {
 public:
  virtual ~TaskWatcher() = default;
  virtual void watch(const schedule::ScheduledTask& task, FunctionRef<void()> run) = 0;
};

// Something that the host hands to foreign functions, which ask for it by its type.
struct UserData {
  int64_t type;
  void* data;
};

struct Launch {
  int64_t device = 0;  // In the program's grid.
  Network* network = nullptr;
  Host* host = nullptr;
  std::span<const UserData> user_data;
  int64_t id = 0;
  // The host's id of each device of the grid, at replica * partitions + partition.
  std::span<const int64_t> device_ids;
  int64_t partitions = 1;
  const ffi::Attributes* custom_options = nullptr;
  Cancellation* cancellation = nullptr;
  TaskWatcher* watcher = nullptr;
  // The devices that a partitioned program runs for. If empty, they follow `device`.
  std::span<const int64_t> served;
};

inline bool is_cancelled(const Launch* launch) {
  return launch != nullptr && launch->cancellation != nullptr && launch->cancellation->is_due();
}

inline void throw_if_cancelled(const Launch* launch) {
  if (is_cancelled(launch)) launch->cancellation->throw_if_due();
}

}  // namespace nybble::runtime
