#include "runtime/run_parallel.h"

#include <atomic>

#include "ir/devices.h"
#include "runtime/local_network.h"

namespace nybble::runtime {
namespace {

class Loopback final : public Host {
 public:
  Loopback(Network& network, const std::vector<Tensor>& infeed)
      : network_(network), infeed_(infeed) {}

  void send(int64_t /*device*/, int64_t channel, const Tensor& array) override {
    network_.send({ir::kNoDevice, ir::kNoDevice, channel}, array);
  }
  Tensor receive(int64_t /*device*/, int64_t channel, const Shape& shape) override {
    return network_.receive({ir::kNoDevice, ir::kNoDevice, channel}, shape);
  }
  void outfeed(int64_t /*device*/, const Tensor& /*array*/) override {}
  Tensor infeed(int64_t /*device*/) override {
    const size_t next = fed_++;
    require(next < infeed_.size(), "the infeed has only {} arrays", infeed_.size());
    return infeed_[next];
  }

 private:
  Network& network_;
  const std::vector<Tensor>& infeed_;
  std::atomic<size_t> fed_;
};

}  // namespace

std::vector<std::vector<Memory>> run_parallel(std::vector<DeviceProgram> programs,
                                              const std::vector<Tensor>& infeed, ThreadPool& pool) {
  require(!programs.empty(), "expected a program to run");
  LocalNetwork network;
  Loopback host(network, infeed);
  std::vector<std::vector<Memory>> results(programs.size());
  network.run_side_by_side(std::ssize(programs), [&](int64_t device) {
    Launch launch{device, &network, &host};
    DeviceProgram& program = programs[device];
    results[device] = program.executable->run(std::move(program.arguments), pool, &launch);
  });
  return results;
}

}  // namespace nybble::runtime
