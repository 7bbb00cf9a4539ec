// The plugin's one exported symbol.
#include "abi/front.h"
#include "abi/values.h"
#include "pjrt/functions.h"

namespace nybble::pjrt {
namespace {

constexpr abi::StableHloVersion kNewestStableHlo = {1, 27, 4};
// Earlier hosts know no extension of ours, and some crash on a chain.
constexpr int kFirstVersionWithExtensions = 51;
// The FFI extension had other layouts before.
constexpr int kFirstVersionWithFfi = 81;
// Earlier hosts move buffers between processes only by descriptors.
constexpr int kFirstVersionWithTransferKeys = 82;

void attributes(PJRT_Plugin_Attributes_Args& args) {
  const auto advertise = [](const abi::StableHloVersion& current) {
    return std::array{abi::named_list(abi::kCurrentStableHlo, current),
                      abi::named_list(abi::kMinimumStableHlo, abi::kOldestStableHlo)};
  };
  static const auto kForNewHosts = advertise(kNewestStableHlo);
  static const auto kForOldHosts = advertise(abi::kStableHloOfOldHosts);
  const auto& chosen =
      abi::host_is_older_than(abi::kFirstHostThatClampsStableHlo) ? kForOldHosts : kForNewHosts;
  args.attributes = chosen.data();
  args.num_attributes = chosen.size();
}

abi::Offer make_offer() {
  abi::Offer offer;
  offer.handlers.add([](PJRT_Plugin_Initialize_Args&) {});  // Some hosts never call it.
  offer.handlers.add<attributes>();
  for (const auto add :
       {abi::add_error_functions, add_async_transfer_functions, add_buffer_creation_functions,
        add_buffer_functions, add_client_functions, add_compile_functions, add_device_functions,
        add_event_functions, add_executable_functions, add_execute_functions, add_stream_functions,
        add_topology_functions}) {
    add(offer.handlers);
  }
  try {
    offer.pinned = abi::requested_revision();
  } catch (const Error&) {
    offer.failure = std::current_exception();
  }
  if (!offer.pinned || offer.pinned->minor() >= kFirstVersionWithExtensions) {
    offer.extensions = layouts_extension(profiler_extension(nullptr));
  }
  if (!offer.pinned || offer.pinned->minor() >= kFirstVersionWithFfi) {
    offer.extensions = ffi_extension(offer.extensions);
  }
  if (!offer.pinned || offer.pinned->minor() >= kFirstVersionWithTransferKeys) {
    offer.extensions = cross_host_extension(offer.extensions);
  }
  return offer;
}

}  // namespace
}  // namespace nybble::pjrt

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api* const kApi = nybble::abi::open_front(nybble::pjrt::make_offer());
  return kApi;
}
