// The bridge's one exported symbol.
#include <cstdlib>
#include <utility>

#include "bridge/memories.h"
#include "bridge/parts.h"

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi();

namespace nybble::bridge {
namespace {

// Set while this thread loads the target, which might be, or lead back to, this library.
thread_local bool loading = false;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

template <size_t... Index>
void forward_everything(abi::Handlers& handlers, std::index_sequence<Index...> /*functions*/) {
  ((handlers[Struct(Index)] = [](void* args) { return forward(Struct(Index), args); }), ...);
}

const PJRT_Api* load_target() {
  const std::string path = variable("NYBBLE_BRIDGE_TARGET");
  require(!path.empty(), "set NYBBLE_BRIDGE_TARGET to the plugin that the bridge should load");
  const abi::GetApi get_api = abi::open_library(path);
  loading = true;
  const PJRT_Api* api = get_api();
  loading = false;
  require(api != nullptr, "{} gave no function table; is NYBBLE_BRIDGE_TARGET the bridge itself?",
          path);
  return api;
}

abi::Offer make_offer() {
  abi::Offer offer;
  try {
    offer.pinned = abi::requested_revision();
    set_target(new Target(load_target(), offer.pinned));
    offer.minor = target().presented_minor();
    offer.later_functions = target().later_functions();
    offer.extensions = shared_extensions(offer.pinned.value_or(abi::Revision::newest()));
    forward_everything(offer.handlers, std::make_index_sequence<abi::kNewestSlots>());
    for (const auto add :
         {add_requests, add_memory_functions, add_callbacks, add_supplied_answers}) {
      add(offer.handlers);
    }
    const std::string trace = variable("NYBBLE_BRIDGE_TRACE");
    if (!trace.empty() && trace != "0") add_trace(offer, trace);
  } catch (const std::exception&) {
    offer = {.pinned = offer.pinned, .failure = std::current_exception()};
    abi::add_error_functions(offer.handlers);
  }
  return offer;
}

}  // namespace
}  // namespace nybble::bridge

const PJRT_Api* GetPjrtApi() {
  if (nybble::bridge::loading) return nullptr;
  static const PJRT_Api* const kApi = nybble::abi::open_front(nybble::bridge::make_offer());
  return kApi;
}
