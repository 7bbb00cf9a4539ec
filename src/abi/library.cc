#include "abi/library.h"

#include "base/error.h"
#include "base/os/binaries.h"

namespace nybble::abi {
namespace {

constexpr int kFirstVersionWithExtensions = 31;
constexpr int kFirstVersionWithSizedExtensions = 45;
constexpr size_t kMostExtensions = 256;
constexpr size_t kMostSlots = 1024;

struct UnsizedExtension {
  int type;
  const void* next;
};

Revision revision_of(const PJRT_Api* api) {
  require(api != nullptr, "GetPjrtApi returned null");
  require(api->struct_size >= kFirstSlotOffset, "the plugin's PJRT_Api has struct_size {}",
          api->struct_size);
  const PJRT_Api_Version& version = api->pjrt_api_version;
  if (version.major_version != 0) {
    unimplemented("the plugin has PJRT {}.{}, and only major version 0 is known",
                  version.major_version, version.minor_version);
  }
  return Revision::of_table(version.minor_version, api->struct_size);
}

}  // namespace

GetApi open_library(const std::string& path) {
  void* symbol = os::find_symbol(os::open_library(path), "GetPjrtApi");
  if (symbol == nullptr) fail(ErrorCode::NotFound, "{} has no GetPjrtApi: not a PJRT plugin", path);
  return reinterpret_cast<GetApi>(symbol);
}

Library::Library(const PJRT_Api* api) : api_(api), revision_(revision_of(api)) {
  // A header's struct_size often stops short of its last functions. Any other size is meant.
  const Table& table = table_at(revision_);
  const std::vector<Struct> functions = table.functions();
  const size_t count = struct_size() >= table.struct_size
                           ? functions.size()
                           : (struct_size() - kFirstSlotOffset) / sizeof(Entry);
  for (size_t slot = 0; slot < count; ++slot) entries_[index(functions[slot])] = slots()[slot];
}

const Entry* Library::slots() const {
  return reinterpret_cast<const Entry*>(reinterpret_cast<const std::byte*>(api_) +
                                        kFirstSlotOffset);
}

std::vector<Entry> Library::later_functions() const {
  const size_t count = std::min((struct_size() - kFirstSlotOffset) / sizeof(Entry), kMostSlots);
  if (!is_newer_than_known() || count < kNewestSlots) return {};
  return {slots() + kNewestSlots, slots() + count};
}

std::vector<ExtensionNode> Library::extensions() const {
  std::vector<ExtensionNode> nodes;
  const void* next = minor() >= kFirstVersionWithExtensions ? api_->extension_start : nullptr;
  while (next != nullptr) {
    require(nodes.size() < kMostExtensions, "the plugin's chain of extensions has no end");
    if (minor() >= kFirstVersionWithSizedExtensions) {
      const auto* base = static_cast<const PJRT_Extension_Base*>(next);
      nodes.push_back({base->type, base->struct_size, base});
      next = base->next;
    } else {
      const auto* base = static_cast<const UnsizedExtension*>(next);
      nodes.push_back({base->type, 0, base});
      next = base->next;
    }
  }
  return nodes;
}

}  // namespace nybble::abi
