#include "base/os/descriptors.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace nybble::os {
namespace {

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

}  // namespace

void wait_until_readable(int descriptor, std::chrono::milliseconds limit) {
  pollfd request{.fd = descriptor, .events = POLLIN};
  poll(&request, 1, limit.count());
}

void close_on_exec(int descriptor) { fcntl(descriptor, F_SETFD, FD_CLOEXEC); }

void close_descriptor(int descriptor) { close(descriptor); }

std::string endpoint_of(const sockaddr* address) {
  if (address->sa_family == AF_INET) {
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(address);
    return bytes_of(v4->sin_addr) + bytes_of(v4->sin_port);
  }
  if (address->sa_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(address);
    return bytes_of(v6->sin6_addr) + bytes_of(v6->sin6_port);
  }
  return {};
}

std::string local_endpoint(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return getsockname(socket, address, &size) == 0 ? endpoint_of(address) : std::string();
}

void accept_only_after_data(int listener) {
  const int seconds = 60;
  setsockopt(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

bool receive_now(int socket, std::span<std::byte> bytes) {
  return recv(socket, bytes.data(), bytes.size(), MSG_DONTWAIT) == std::ssize(bytes);
}

}  // namespace nybble::os
