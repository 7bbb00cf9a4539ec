// Steers UCX around faults of its own that end the process when a peer dies at the wrong moment.
#include <ucp/api/ucp_version.h>
#include <ucs/memory/rcache.h>
#include <ucs/sys/sock.h>
#include <uct/api/uct.h>

#include <span>

#include "net/ucx/wrapped.h"

namespace nybble::net {
namespace {

// UCX would tear the connection down in the middle of sending, and complete the send twice. So the
// bytes count as sent, as they would have a moment earlier, and the next read finds the failure.
ucs_status_t defer_disconnection(ucs_status_t status, size_t wanted, size_t* sent) {
  if (status != UCS_ERR_CONNECTION_RESET && status != UCS_ERR_NOT_CONNECTED &&
      status != UCS_ERR_TIMED_OUT && status != UCS_ERR_UNREACHABLE)
    return status;
  *sent = wanted;
  return UCS_OK;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

ucs_status_t ucs_socket_send_nb(int socket, const void* data, size_t* size) {
  const size_t wanted = *size;
  return defer_disconnection(wrapped<ucs_socket_send_nb>(__func__)(socket, data, size), wanted,
                             size);
}

ucs_status_t ucs_socket_sendv_nb(int socket, iovec* parts, size_t count, size_t* sent) {
  size_t wanted = 0;
  for (const iovec& part : std::span(parts, count)) wanted += part.iov_len;
  return defer_disconnection(wrapped<ucs_socket_sendv_nb>(__func__)(socket, parts, count, sent),
                             wanted, sent);
}

#if UCP_API_VERSION < UCP_VERSION(1, 14)
// It denies that the reply to a handshake can be waiting when its connection fails. Such a reply is
// dropped here instead, which leaks it.
void ucp_ep_err_pending_purge(uct_pending_req_t* request, void* status) {
  static void* const send_handshake = ucx_symbol("ucp_wireup_msg_progress");
  if (reinterpret_cast<void*>(request->func) != send_handshake)
    wrapped<ucp_ep_err_pending_purge>(__func__)(request, status);
}
#endif

#if UCP_API_VERSION >= UCP_VERSION(1, 16)
// It tells its cache of registered memory of a failed transfer even if it has no such cache, which
// would need hooks in munmap. The memory is deregistered next all the same.
void ucs_rcache_region_invalidate(ucs_rcache_t* cache, ucs_rcache_region_t* region,
                                  ucs_rcache_invalidate_comp_func_t done, void* argument) {
  if (cache == nullptr) return done(argument);
  wrapped<ucs_rcache_region_invalidate>(__func__)(cache, region, done, argument);
}
#endif
}
#pragma GCC visibility pop

}  // namespace nybble::net
