#include "runtime/ffi/registry.h"

#include <map>
#include <mutex>

#include "base/os/fork.h"

namespace nybble::runtime::ffi {
namespace {

struct Registry {
  ForkSafeMutex mutex;
  std::map<std::string, Handlers> handlers;
  std::map<std::string, void*> untyped;
  std::map<std::string, int64_t> type_ids;
  std::map<int64_t, Deleter*> deleters;
};

// Never destroyed, because programs may outlive main().
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void register_handler(const std::string& target, Stage stage, Handler* handler) {
  require(handler != nullptr, "the handler for {} is null", target);
  const std::lock_guard lock(registry().mutex);
  registry().handlers[target][static_cast<size_t>(stage)] = handler;
}

Handlers find_handlers(const std::string& target) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().handlers.find(target);
  if (found == registry().handlers.end() || found->second.back() == nullptr) {
    fail(ErrorCode::NotFound, "No FFI handler registered for {} on Nybble", target);
  }
  return found->second;
}

void register_untyped(const std::string& target, void* function) {
  require(function != nullptr, "the function for {} is null", target);
  const std::lock_guard lock(registry().mutex);
  registry().untyped[target] = function;
}

void* find_untyped(const std::string& target) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().untyped.find(target);
  if (found == registry().untyped.end()) {
    unimplemented(
        "the custom call {} is not built in, and no untyped function is registered for it", target);
  }
  return found->second;
}

int64_t register_type(const std::string& name, int64_t id, Deleter* deleter) {
  // Hosts count their own ids from 1.
  constexpr int64_t kFirstChosenId = int64_t{1} << 32;
  const std::lock_guard lock(registry().mutex);
  auto& ids = registry().type_ids;
  const int64_t known = ids.emplace(name, id != 0 ? id : kFirstChosenId + ids.size()).first->second;
  if (id != 0 && id != known) {
    fail(ErrorCode::AlreadyExists, "the FFI type {} already has the id {}", name, known);
  }
  registry().deleters[known] = deleter;
  return known;
}

Deleter* find_deleter(int64_t id) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().deleters.find(id);
  return found == registry().deleters.end() ? nullptr : found->second;
}

}  // namespace nybble::runtime::ffi
