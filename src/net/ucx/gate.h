// UCX trusts whoever connects to its TCP ports, even with writing to memory. So four of its socket
// functions are wrapped: a connection begins with the secret, or is closed before UCX sees it.
#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "net/secret.h"

namespace nybble::net {

// Sockets that are no gate's, such as those of a host that uses UCX too, are left alone.
class Gate {
 public:
  explicit Gate(const Secret& secret) : secret_(secret) {}
  Gate(const Gate&) = delete;
  ~Gate();

  // Guards the ports that UCX opens during the call.
  void guard(FunctionRef<void()> open_ports);
  std::vector<std::string> endpoints() const;
  // Connections to there will begin with the secret.
  void trust(const std::string& endpoint);

  const Secret& secret() const { return secret_; }

 private:
  Secret secret_;
};

}  // namespace nybble::net
