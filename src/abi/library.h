// Somebody else's plugin, as its table describes it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "abi/history.h"

namespace nybble::abi {

// From these versions on, hosts expect the handles to begin with a vtable.
constexpr int kFirstVersionWithMemoryVtable = 105;
constexpr int kFirstVersionWithErrorVtable = 107;

using GetApi = const PJRT_Api* (*)();

// Loads a library for good, and finds its GetPjrtApi.
GetApi open_library(const std::string& path);

struct ExtensionNode {
  int type;
  size_t struct_size;  // Zero before 0.45, when extensions had none.
  const void* address;
};

class Library {
 public:
  explicit Library(const PJRT_Api* api);

  int minor() const { return api_->pjrt_api_version.minor_version; }
  size_t struct_size() const { return api_->struct_size; }
  // The newest known, for a library that is newer still.
  Revision revision() const { return revision_; }
  bool is_newer_than_known() const { return minor() > PJRT_API_MINOR; }

  // Null if its version has no such function, or if it left the slot empty.
  Entry entry(Struct function) const { return entries_[index(function)]; }
  bool has(Struct function) const { return entry(function) != nullptr; }
  // Calls a function that it has, with arguments in the layout that it expects.
  PJRT_Error* invoke(Struct function, void* args) const {
    if (!returns_nothing(function)) return entry(function)(args);
    using Untyped = void (*)();
    reinterpret_cast<void (*)(void*)>(reinterpret_cast<Untyped>(entry(function)))(args);
    return nullptr;
  }
  // The slots past the newest known table.
  std::vector<Entry> later_functions() const;
  std::vector<ExtensionNode> extensions() const;

 private:
  const Entry* slots() const;

  const PJRT_Api* api_;
  Revision revision_;
  std::array<Entry, kFunctionCount> entries_{};
};

}  // namespace nybble::abi
