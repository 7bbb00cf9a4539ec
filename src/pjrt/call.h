#pragma once

#include <memory>
#include <vector>

#include "pjrt/custom_options.h"
#include "pjrt/host_callbacks.h"
#include "pjrt/inputs.h"
#include "pjrt/unfinished_call.h"
#include "runtime/local_network.h"

namespace nybble::pjrt {

// One call of a program on all of its devices in this process. It keeps what it needs, so it may
// run later.
class Call {
 public:
  // `inputs` has an entry for each device, of which the host may choose a lone one. `turn` is null
  // unless other processes take part.
  Call(std::shared_ptr<const Compiled> compiled, std::shared_ptr<ThreadPool> pool,
       std::vector<Inputs> inputs, const PJRT_Device& first_device,
       const PJRT_ExecuteOptions& options, std::unique_ptr<Turn> turn);

  const std::shared_ptr<UnfinishedCall>& unfinished() const { return unfinished_; }
  runtime::Cancellation& cancellation() const { return unfinished_->cancellation(); }
  runtime::Event ready() const;
  // Once ready, and only once. The results of the first device, then of the second, and so on.
  std::vector<Memory> run();

 private:
  void require_memory() const;
  std::vector<Memory> run_on(runtime::Network& network);
  std::vector<Memory> run_with_peers(runtime::LocalNetwork& local);
  // One run of the executable, which serves the devices from `first` on.
  std::vector<Memory> run_from(int64_t first, runtime::Launch launch);

  std::shared_ptr<const Compiled> compiled_;
  std::shared_ptr<ThreadPool> pool_;
  std::vector<Inputs> inputs_;
  int64_t first_device_id_;
  HostCallbacks host_;
  std::vector<runtime::UserData> user_data_;
  std::unique_ptr<CustomOptions> custom_options_;
  int64_t id_;
  std::shared_ptr<UnfinishedCall> unfinished_;
  std::unique_ptr<Turn> turn_;
};

}  // namespace nybble::pjrt
