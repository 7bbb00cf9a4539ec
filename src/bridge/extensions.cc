#include <algorithm>
#include <atomic>
#include <cstring>

#include "bridge/parts.h"
#include "bridge/target.h"

namespace nybble::bridge {
namespace {

// A newer host reads past the end of an older extension, and takes null for "absent".
constexpr size_t kSpareWords = 64;
constexpr size_t kLargestExtension = 4096;

bool layouts_agree(int type, abi::Revision host) {
  // Its calls carry memory handles and errors that the bridge would have to stand in for.
  if (type == PJRT_Extension_Type_RawBuffer &&
      (target().lacks_presented(abi::kFirstVersionWithMemoryVtable) ||
       target().lacks_presented(abi::kFirstVersionWithErrorVtable))) {
    return false;
  }
  const abi::Extension* known = abi::find_extension(type);
  if (known == nullptr || known->eras.empty()) return host == target().revision();
  return std::ranges::any_of(known->eras, [&](const abi::Range& era) {
    return era.contains(host) && era.contains(target().revision());
  });
}

}  // namespace

PJRT_Extension_Base* shared_extensions(abi::Revision host) {
  PJRT_Extension_Base* first = nullptr;
  PJRT_Extension_Base** link = &first;
  for (const abi::ExtensionNode& node : target().extensions()) {
    if (node.struct_size < sizeof(PJRT_Extension_Base) || node.struct_size > kLargestExtension ||
        !layouts_agree(node.type, host)) {
      continue;
    }
    auto* words = new uint64_t[node.struct_size / sizeof(uint64_t) + kSpareWords]{};
    *link = static_cast<PJRT_Extension_Base*>(std::memcpy(words, node.address, node.struct_size));
    link = &(*link)->next;
    *link = nullptr;
  }
  return first;
}

void review_extensions() {
  static std::atomic<abi::Revision> reviewed =
      abi::pinned_revision().value_or(abi::Revision::newest());
  const abi::Revision host = abi::presumed_host();
  if (reviewed.exchange(host) != host) abi::replace_extensions(shared_extensions(host));
}

}  // namespace nybble::bridge
