#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <vector>

namespace nybble::net {

// The internet addresses that this process listens on.
inline std::vector<sockaddr_in> own_listeners() {
  std::vector<sockaddr_in> listeners;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    int is_listening = 0;
    socklen_t size = sizeof is_listening;
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &size);
    if (is_listening == 0) continue;
    sockaddr_in address{};
    size = sizeof address;
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
    if (address.sin_family != AF_UNIX) listeners.push_back(address);
  }
  return listeners;
}

inline bool is_loopback(const sockaddr_in& address) {
  return address.sin_family == AF_INET && address.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

}  // namespace nybble::net
