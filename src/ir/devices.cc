#include "ir/devices.h"

#include <algorithm>

namespace nybble::ir {
namespace {

void expect_devices(const Dims& devices, size_t count) {
  for (const int64_t device : devices) {
    require(device >= kNoDevice && device < static_cast<int64_t>(count),
            "there is no device {} among {}", device, count);
  }
}

std::vector<Shape> repeated(const Values& values, int64_t times) {
  std::vector<Shape> shapes;
  for (int64_t i = 0; i < times; ++i) {
    for (const Value value : values) shapes.push_back(value.shape());
  }
  return shapes;
}

}  // namespace

void Grid::validate() const {
  require(replicas > 0 && partitions > 0 && replicas <= kMaxDevices / partitions,
          "{} replicas of {} partitions are not from 1 to {} devices", replicas, partitions,
          kMaxDevices);
}

void DeviceIdAttrs::verify(const Node& node) const {
  require(node.operands.empty() && node.shapes == std::vector<Shape>{{ElementType::I32, {}}},
          "expected one i32 scalar");
}

std::string ExchangeAttrs::describe() const {
  std::string text = "exchange";
  for (const Dims& list : sources) text += fmt::format(" {}", list);
  return text;
}

void ExchangeAttrs::verify(const Node& node) const {
  require(node.operands.size() == 1 && node.shapes == repeated(node.operands, node.shapes.size()),
          "the results must have the shape of the one operand");
  for (const Dims& list : sources) {
    require(list.size() == node.shapes.size(), "each result needs a source");
    expect_devices(list, sources.size());
  }
}

std::string TransferAttrs::describe() const {
  if (route == Route::Feed) return "feed";
  return fmt::format("channel={}", channel) +
         (route == Route::Peer ? fmt::format(" peers={}", peers) : "");
}

void TransferAttrs::verify(const Node& node) const {
  require(node.operands.empty() || node.shapes.empty(), "a transfer goes one way");
  expect_devices(peers, peers.size());
}

std::string PerDeviceAttrs::describe() const {
  return fmt::format("partitions={} ops={}", partitions, body->nodes.size());
}

void PerDeviceAttrs::verify(const Node& node) const {
  require(shapes_of(node.operands) == repeated(body->parameters, partitions) &&
              node.shapes == repeated(body->results, partitions),
          "the operands and results do not match those of the per-device body");
}

}  // namespace nybble::ir
