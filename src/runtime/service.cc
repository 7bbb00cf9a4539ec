#include "runtime/service.h"

#include "ir/custom_call.h"
#include "ir/devices.h"
#include "runtime/ffi/call.h"
#include "runtime/launch.h"

namespace nybble::runtime {
namespace {

// Programs number their own channels from 0, and so do the shares of a program that is cut.
constexpr int64_t kExchangeChannel = -1;
constexpr int64_t share_channel(int64_t channel) { return kExchangeChannel - 1 - channel; }

Network& network_of(const Launch* launch, size_t devices) {
  require(launch != nullptr && launch->network != nullptr && launch->device < devices,
          "the program needs {} devices that run side by side", devices);
  return *launch->network;
}

Host& host_of(const Launch* launch) {
  require(launch != nullptr && launch->host != nullptr, "the program has no host to talk to");
  return *launch->host;
}

Memory expect(const Shape& shape, Tensor array) {
  require(array.shape == shape, "expected to receive {}, but got {}", shape, array.shape);
  return std::move(array.memory);
}

Service bind_device_id() {
  return [](const std::vector<Memory>& /*operands*/, ThreadPool& /*pool*/, Launch* launch) {
    const auto device = static_cast<int32_t>(launch != nullptr ? launch->device : 0);
    return std::vector{Memory::copy_of(&device, sizeof(device))};
  };
}

Service bind_exchange(const ir::ExchangeAttrs& attrs, const Shape& shape) {
  std::vector<Dims> targets(attrs.sources.size());
  for (size_t device = 0; device < targets.size(); ++device) {
    for (const int64_t source : attrs.sources[device]) {
      if (source != ir::kNoDevice) targets[source].push_back(device);
    }
  }
  return [&attrs, shape, targets = std::move(targets)](const std::vector<Memory>& operands,
                                                       ThreadPool& /*pool*/, Launch* launch) {
    Network& network = network_of(launch, targets.size());
    const int64_t self = launch->device;
    for (const int64_t target : targets[self]) {
      const Memory& array = operands[attrs.shares.empty() ? 0 : attrs.shares[target]];
      network.send({self, target, kExchangeChannel}, {shape, array});
    }
    std::vector<Memory> results;
    for (const int64_t source : attrs.sources[self]) {
      results.push_back(source == ir::kNoDevice
                            ? Tensor::zeros(shape).memory
                            : network.receive({source, self, kExchangeChannel}, shape).memory);
    }
    return results;
  };
}

Service bind_send(const ir::SendAttrs& attrs, const ir::Node& node) {
  return
      [&attrs, &node](const std::vector<Memory>& operands, ThreadPool& /*pool*/, Launch* launch) {
        Network& network = network_of(launch, ir::kMaxDevices);
        for (size_t i = 0; i < attrs.targets.size(); ++i) {
          network.send({launch->device, attrs.targets[i], share_channel(attrs.channel)},
                       {node.operands[attrs.operands[i]].shape(), operands[attrs.operands[i]]});
        }
        return std::vector<Memory>();
      };
}

Service bind_receive(const ir::ReceiveAttrs& attrs, const ir::Node& node) {
  return [&attrs, &node](const std::vector<Memory>& /*operands*/, ThreadPool& /*pool*/,
                         Launch* launch) {
    Network& network = network_of(launch, ir::kMaxDevices);
    std::vector<Memory> results(node.shapes.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Address address{attrs.sources[i], launch->device, share_channel(attrs.channel)};
      results[i] = network.receive(address, node.shapes[i]).memory;
    }
    return results;
  };
}

void send(const ir::TransferAttrs& attrs, const Launch* launch, const Tensor& array) {
  using Route = ir::TransferAttrs::Route;
  if (attrs.route == Route::Peer) {
    Network& network = network_of(launch, attrs.peers.size());
    const int64_t peer = attrs.peers[launch->device];
    if (peer != ir::kNoDevice) network.send({launch->device, peer, attrs.channel}, array);
    return;
  }
  Host& host = host_of(launch);
  if (attrs.route == Route::Feed) return host.outfeed(launch->device, array);
  host.send(launch->device, attrs.channel, array);
}

Tensor receive(const ir::TransferAttrs& attrs, const Launch* launch, const Shape& shape) {
  using Route = ir::TransferAttrs::Route;
  if (attrs.route == Route::Peer) {
    Network& network = network_of(launch, attrs.peers.size());
    const int64_t peer = attrs.peers[launch->device];
    if (peer == ir::kNoDevice) return Tensor::zeros(shape);
    return network.receive({peer, launch->device, attrs.channel}, shape);
  }
  Host& host = host_of(launch);
  if (attrs.route == Route::Feed) return host.infeed(launch->device);
  return host.receive(launch->device, attrs.channel, shape);
}

Service bind_transfer(const ir::TransferAttrs& attrs, const ir::Node& node) {
  return [&attrs, &node](std::vector<Memory> operands, ThreadPool& /*pool*/, Launch* launch) {
    for (size_t i = 0; i < operands.size(); ++i) {
      send(attrs, launch, {node.operands[i].shape(), std::move(operands[i])});
    }
    std::vector<Memory> results;
    results.reserve(node.shapes.size());
    for (const Shape& shape : node.shapes) {
      results.push_back(expect(shape, receive(attrs, launch, shape)));
    }
    return results;
  };
}

}  // namespace

Service bind_service(const ir::Node& node) {
  const ir::Attributes& attributes = node.attributes;
  if (node.op == ir::Op::DeviceId) return bind_device_id();
  if (const auto* attrs = attributes.find<ir::ExchangeAttrs>()) {
    return bind_exchange(*attrs, node.shape());
  }
  if (const auto* attrs = attributes.find<ir::SendAttrs>()) return bind_send(*attrs, node);
  if (const auto* attrs = attributes.find<ir::ReceiveAttrs>()) return bind_receive(*attrs, node);
  if (const auto* attrs = attributes.find<ir::TransferAttrs>()) return bind_transfer(*attrs, node);
  if (const auto* attrs = attributes.find<ir::ForeignCallAttrs>()) {
    return attrs->convention == ir::ForeignCallAttrs::Convention::Typed
               ? ffi::bind_call(node)
               : ffi::bind_untyped_call(node);
  }
  unimplemented("{} {} cannot run here", info(node.op).name, attributes.describe());
}

}  // namespace nybble::runtime
