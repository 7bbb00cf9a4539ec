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
  // The host has a list for each of `devices`, which outlive this.
  HostCallbacks(const PJRT_ExecuteOptions& options, const Dims& devices, ThreadPool& pool);

  void send(int64_t device, int64_t channel, const Tensor& array) override;
  Tensor receive(int64_t device, int64_t channel, const Shape& shape) override;
  void outfeed(int64_t device, const Tensor& array) override;
  Tensor infeed(int64_t device) override;

 private:
  int64_t position_of(int64_t device) const;

  const Dims& devices_;
  std::vector<std::vector<PJRT_SendCallbackInfo>> sends_;
  std::vector<std::vector<PJRT_RecvCallbackInfo>> receives_;
  ThreadPool& pool_;
};

}  // namespace nybble::pjrt
