#include "net/wire.h"

#include <filesystem>
#include <mutex>

#include "base/error.h"
#include "base/os/binaries.h"
#include "base/os/blocked_signals.h"
#include "base/os/default_variables.h"
#include "base/os/fork.h"
#include "base/os/libraries.h"
#include "base/os/whereabouts.h"

namespace nybble::net {
namespace {

constexpr const char* kLibrary = "/libnybble_ucx.so";

// It is beside the plugin. A program that links this code is in a folder beside that.
std::string engine_folder() {
  const std::string own = os::own_folder();
  for (const char* way : {"/nybble-ucx", "/../lib/nybble-ucx"}) {
    std::error_code ignored;
    if (std::filesystem::exists(own + way + kLibrary, ignored)) return own + way;
  }
  fail(ErrorCode::NotFound, "several processes need {}/nybble-ucx{}, which is missing", own,
       kLibrary);
}

using Variables = std::vector<std::pair<std::string, std::string>>;

// The process is the host's: no signal handlers, no hooks in malloc or mmap, and no output.
Variables manners(const std::string& folder) {
  return {
      {"UCX_HANDLE_ERRORS", "none"},
      {"UCX_DEBUG_SIGNO", "0"},
      {"UCX_MEM_EVENTS", "n"},
      {"UCX_MEMTYPE_CACHE", "n"},
      {"UCX_RCACHE_ENABLE", "n"},
      {"UCX_VFS_ENABLE", "n"},
      {"UCX_LOG_LEVEL", "fatal"},
      {"UCX_WARN_UNUSED_ENV_VARS", "n"},
      {"UCX_MODULE_DIR", folder + "/ucx"},  // The machine's modules may be of another version.
  };
}

Variables transports(const Wire::Options& options) {
  return {
      {"UCX_NET_DEVICES", options.loopback_only ? "lo" : "all"},
      {"UCX_TLS", options.shares_memory ? "all" : "^sm"},
      // Connections that survive a peer's death use shared memory only with these two.
      {"UCX_MM_ERROR_HANDLING", "y"},
      {"UCX_CMA_MEMORY_INVALIDATE", "y"},
      // We probe by ourselves. UCX's own probes can crash it, if a connection has just failed.
      {"UCX_KEEPALIVE_INTERVAL", "inf"},
      // Connecting to a machine that is down would otherwise hold everything up for minutes.
      {"UCX_TCP_CONN_NB", "y"},
      {"UCX_TCP_TX_SEG_SIZE", "64k"},
  };
}

}  // namespace

bool host_has_own_engine() {
  static const bool has = os::loaded_library("libucs.so.0") != nullptr;
  return has;
}

std::unique_ptr<Wire> open_wire(const Wire::Options& options) {
  static const uint32_t first_depth = fork_depth();
  if (fork_depth() != first_depth)
    fail(ErrorCode::FailedPrecondition, "a process forked from a member of a job cannot join one");
  static std::mutex environment_mutex;
  const std::scoped_lock lock(environment_mutex);

  const std::string folder = engine_folder();
  const os::DefaultVariables for_process(host_has_own_engine() ? Variables() : manners(folder));
  const os::DefaultVariables for_job(transports(options));
  const os::BlockedSignals blocked;
  void* entry = os::find_symbol(os::load_library_now(folder + kLibrary), "nybble_open_wire");
  if (entry == nullptr) fail(ErrorCode::NotFound, "{}{} is not Nybble's", folder, kLibrary);
  return std::unique_ptr<Wire>(reinterpret_cast<decltype(&nybble_open_wire)>(entry)(options));
}

}  // namespace nybble::net
