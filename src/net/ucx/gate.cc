#include "net/ucx/gate.h"

#include <ucs/sys/sock.h>

#include <map>
#include <mutex>
#include <optional>

#include "base/os/descriptors.h"
#include "net/ucx/wrapped.h"

namespace nybble::net {
namespace {

struct Gates {
  std::mutex mutex;
  std::map<int, const Gate*> listeners;
  std::multimap<std::string, const Gate*> trusted;
  std::map<int, const Gate*> connecting;  // These have yet to send the secret.
};

// UCX's thread may call after static objects are destroyed.
Gates& gates() {
  static auto* const all = new Gates;
  return *all;
}

thread_local const Gate* guarding = nullptr;

template <class Map>
std::optional<Secret> secret_in(const Map& map, const typename Map::key_type& key) {
  const std::scoped_lock lock(gates().mutex);
  const auto found = map.find(key);
  return found != map.end() ? std::optional(found->second->secret()) : std::nullopt;
}

void forget_connecting(int socket) {
  const std::scoped_lock lock(gates().mutex);
  gates().connecting.erase(socket);
}

// Nothing may be thrown through UCX.
ucs_status_t recorded(FunctionRef<void()> record) {
  try {
    const std::scoped_lock lock(gates().mutex);
    record();
    return UCS_OK;
  } catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
  }
}

}  // namespace

Gate::~Gate() {
  const std::scoped_lock lock(gates().mutex);
  const auto is_ours = [this](const auto& entry) { return entry.second == this; };
  std::erase_if(gates().listeners, is_ours);
  std::erase_if(gates().trusted, is_ours);
  std::erase_if(gates().connecting, is_ours);
}

void Gate::guard(FunctionRef<void()> open_ports) {
  guarding = this;
  open_ports();
  guarding = nullptr;
}

std::vector<std::string> Gate::endpoints() const {
  const std::scoped_lock lock(gates().mutex);
  std::vector<std::string> endpoints;
  for (const auto& [listener, gate] : gates().listeners) {
    if (gate == this) endpoints.push_back(os::local_endpoint(listener));
  }
  return endpoints;
}

void Gate::trust(const std::string& endpoint) {
  const std::scoped_lock lock(gates().mutex);
  // The latest comes first, since a port that an earlier job has closed may be given out again.
  gates().trusted.emplace_hint(gates().trusted.lower_bound(endpoint), endpoint, this);
}

#pragma GCC visibility push(default)
extern "C" {

ucs_status_t ucs_socket_server_init(const sockaddr* address, socklen_t size, int backlog,
                                    int silent, int reuse, int* listener) {
  const ucs_status_t status =
      wrapped<ucs_socket_server_init>(__func__)(address, size, backlog, silent, reuse, listener);
  if (status != UCS_OK || guarding == nullptr) return status;
  os::close_on_exec(*listener);
  os::accept_only_after_data(*listener);
  return recorded([&] { gates().listeners[*listener] = guarding; });
}

ucs_status_t ucs_socket_accept(int listener, sockaddr* address, socklen_t* size, int* socket) {
  const ucs_status_t status = wrapped<ucs_socket_accept>(__func__)(listener, address, size, socket);
  if (status != UCS_OK) return status;
  forget_connecting(*socket);
  const std::optional<Secret> secret = secret_in(gates().listeners, listener);
  if (!secret) return UCS_OK;
  os::close_on_exec(*socket);
  if (Secret given{}; os::receive_now(*socket, given.bytes) && given == *secret) return UCS_OK;
  os::close_descriptor(*socket);
  return UCS_ERR_NO_PROGRESS;
}

ucs_status_t ucs_socket_connect(int socket, const sockaddr* address) {
  forget_connecting(socket);
  const ucs_status_t status = recorded([&] {
    const auto [found, end] = gates().trusted.equal_range(os::endpoint_of(address));
    if (found == end) return;
    gates().connecting[socket] = found->second;
    os::close_on_exec(socket);
  });
  return status != UCS_OK ? status : wrapped<ucs_socket_connect>(__func__)(socket, address);
}

// UCX sends only its greetings through this.
ucs_status_t ucs_socket_send(int socket, const void* data, size_t size) {
  const auto send = wrapped<ucs_socket_send>(__func__);
  if (const std::optional<Secret> secret = secret_in(gates().connecting, socket)) {
    forget_connecting(socket);
    const ucs_status_t status = send(socket, secret->bytes.data(), secret->bytes.size());
    if (status != UCS_OK) return status;
  }
  return send(socket, data, size);
}
}
#pragma GCC visibility pop

}  // namespace nybble::net
