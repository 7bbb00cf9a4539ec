#include "runtime/job_network.h"

namespace nybble::runtime {
namespace {

net::Tag tag_of(const Address& address) { return {address.from, address.to, address.channel}; }

}  // namespace

void JobNetwork::throw_if_ended() const {
  cancellation_.throw_if_due();
  local_.throw_if_failed();
}

void JobNetwork::send(const Address& address, Tensor array) {
  if (grid_.is_own(address.to)) return local_.send(address, std::move(array));
  meeting_.send(grid_.processes[address.to], tag_of(address),
                array.memory.slice(0, array.shape.bytes()));
}

Tensor JobNetwork::receive(const Address& address, const Shape& shape) {
  if (grid_.is_own(address.from)) return local_.receive(address, shape);
  return {shape, meeting_.receive(grid_.processes[address.from], tag_of(address), shape.bytes(),
                                  [this] { throw_if_ended(); })};
}

void JobNetwork::finish() {
  meeting_.finish([this] { throw_if_ended(); });
}

}  // namespace nybble::runtime
