// Small things done to descriptors that a library owns.
#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>

struct sockaddr;

namespace nybble::os {

void wait_until_readable(int descriptor, std::chrono::milliseconds limit);
void close_on_exec(int descriptor);
void close_descriptor(int descriptor);

// An internet address and a port, as bytes to compare.
std::string endpoint_of(const sockaddr* address);
std::string local_endpoint(int socket);

// The kernel keeps each connection back until it has sent something, for about a minute.
void accept_only_after_data(int listener);
// False unless that many bytes have already arrived.
bool receive_now(int socket, std::span<std::byte> bytes);

}  // namespace nybble::os
