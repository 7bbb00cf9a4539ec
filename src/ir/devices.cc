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

void expect_operands(const Dims& positions, const Node& node) {
  for (const int64_t position : positions) {
    require(position >= 0 && position < std::ssize(node.operands), "there is no operand {}",
            position);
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
  return shares.empty() ? text : fmt::format("{} shares={}", text, shares);
}

void ExchangeAttrs::verify(const Node& node) const {
  const auto is_like_first = [&](const Shape& shape) { return shape == node.operands[0].shape(); };
  require(!node.operands.empty() && std::ranges::all_of(node.shapes, is_like_first) &&
              std::ranges::all_of(node.operands, is_like_first, &Value::shape),
          "the operands and results must all have one shape");
  require(shares.empty() || shares.size() == sources.size(), "each device needs a share");
  expect_operands(shares, node);
  for (const Dims& list : sources) {
    require(list.size() == node.shapes.size(), "each result needs a source");
    expect_devices(list, sources.size());
  }
}

std::string SendAttrs::describe() const {
  return fmt::format("send {} to {} channel={}", operands, targets, channel);
}

void SendAttrs::verify(const Node& node) const {
  require(node.shapes.empty() && operands.size() == targets.size(),
          "expected a target for each array that is sent, and no result");
  expect_operands(operands, node);
}

std::string ReceiveAttrs::describe() const {
  return fmt::format("receive from {} channel={}", sources, channel);
}

void ReceiveAttrs::verify(const Node& node) const {
  require(node.operands.empty() && sources.size() == node.shapes.size(),
          "each result needs a source");
}

std::string TransferAttrs::describe() const {
  if (route == Route::Feed) return "feed";
  return fmt::format("channel={}", channel) +
         (route == Route::Peer ? fmt::format(" peers={}", peers) : "") +
         (partition != 0 ? fmt::format(" on={}", partition) : "");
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
