#pragma once

#include "ir/devices.h"
#include "net/job.h"
#include "runtime/local_network.h"

namespace nybble::runtime {

// Devices in several processes. Those of this one still pass each other references.
class JobNetwork final : public Network {
 public:
  // The arguments outlive this.
  JobNetwork(LocalNetwork& local, net::Meeting& meeting, const ir::Grid& grid,
             Cancellation& cancellation)
      : local_(local), meeting_(meeting), grid_(grid), cancellation_(cancellation) {}

  void send(const Address& address, Tensor array) override;
  Tensor receive(const Address& address, const Shape& shape) override;
  void run_side_by_side(int64_t count, FunctionRef<void(int64_t)> device) override {
    local_.run_side_by_side(count, device);
  }

  // Waits until all that was sent has left.
  void finish();

 private:
  void throw_if_ended() const;

  LocalNetwork& local_;
  net::Meeting& meeting_;
  const ir::Grid& grid_;
  Cancellation& cancellation_;
};

}  // namespace nybble::runtime
