// All that is asked of the engine. ucx/ implements it, in a library that open_wire() loads.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "net/secret.h"

namespace nybble::net {

// A longer body waits until the receiver has a place for it, and is then copied once.
constexpr size_t kLargestEagerBody = 32 << 10;

// One message on its way in or out. The wire uses it and its bytes until it is done.
struct Transfer {
  std::span<std::byte> body;
  bool succeeded = false;
  Transfer* next_done = nullptr;
  Transfer** done_list = nullptr;
};

// Carries messages of a short head and any body. One thread uses it at a time, and nothing waits.
class Wire {
 public:
  class Receiver {
   public:
    // Called inside progress(), and must not call the wire. Null drops the body.
    virtual Transfer* on_message(std::string_view head, size_t body_bytes) noexcept = 0;

   protected:
    ~Receiver() = default;
  };

  struct Address {
    std::string engine;
    std::vector<std::string> gates;  // The TCP ports that ask for the secret.
  };

  struct Options {
    bool loopback_only = false;
    bool shares_memory = true;
    std::optional<Secret> gate;  // TCP connections must begin with this.
  };

  struct Break {
    int64_t process;
    const char* cause;
  };

  virtual ~Wire() = default;

  virtual Address address() const = 0;
  // Comes before all that follows. A process is connected to when it is first sent something.
  virtual void introduce(std::vector<Address> processes, Receiver& receiver) = 0;

  // The head too is used until the transfer is done.
  virtual void send(int64_t process, std::string_view head, Transfer& transfer) noexcept = 0;
  // Fails the transfers with that process, now and later.
  virtual void disconnect(int64_t process) noexcept = 0;

  // False if there was nothing to do.
  virtual bool progress() noexcept = 0;
  virtual Transfer* take_done() noexcept = 0;
  // A connection that has failed, each once.
  virtual std::optional<Break> take_break() noexcept = 0;

  // A descriptor that turns readable when there is something to do, or -1 if the wire must be
  // polled.
  virtual int arm() noexcept = 0;
  virtual void wake() noexcept = 0;
};

// Whether the host loaded a UCX before we did. Ours then gives way to it, and it has no gates.
bool host_has_own_engine();

std::unique_ptr<Wire> open_wire(const Wire::Options& options);

// The library's entry point.
extern "C" [[gnu::visibility("default")]] Wire* nybble_open_wire(const Wire::Options& options);

}  // namespace nybble::net
