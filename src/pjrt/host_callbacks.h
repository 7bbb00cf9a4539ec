#pragma once

#include <vector>

#include "abi/pjrt.h"
#include "base/thread_pool.h"
#include "runtime/launch.h"

namespace nybble::pjrt {

// The send and recv callbacks of one call, through which JAX runs Python functions. Arrays cross
// as they do in transfers: row-major, and at least a byte for each element.
class HostCallbacks final : public runtime::Host {
 public:
  HostCallbacks(const PJRT_ExecuteOptions& options, size_t devices, ThreadPool& pool);

  void send(int64_t device, int64_t channel, const Tensor& array) override;
  Tensor receive(int64_t device, int64_t channel, const Shape& shape) override;
  void outfeed(int64_t device, const Tensor& array) override;
  Tensor infeed(int64_t device) override;

 private:
  // By device.
  std::vector<std::vector<PJRT_SendCallbackInfo>> sends_;
  std::vector<std::vector<PJRT_RecvCallbackInfo>> receives_;
  ThreadPool& pool_;
};

}  // namespace nybble::pjrt
