#pragma once

#include <vector>

#include "base/tensor.h"
#include "runtime/executable.h"

namespace nybble::runtime {

struct DeviceProgram {
  const Executable* executable;
  std::vector<Memory> arguments;
};

// Runs one program on each device, with no host: what one sends on a channel another receives,
// infeed takes the next of the given arrays, and outfeed is dropped. Returns each one's results.
std::vector<std::vector<Memory>> run_parallel(std::vector<DeviceProgram> programs,
                                              const std::vector<Tensor>& infeed, ThreadPool& pool);

}  // namespace nybble::runtime
