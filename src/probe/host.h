// A small PJRT host that can pose as any version. Each struct that it passes ends at a page that
// cannot be touched, so a plugin that reaches past what that version has crashes at once.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "abi/library.h"
#include "base/os/guard_pages.h"
#include "base/shape.h"

namespace nybble::probe {

class GuardedPage {
 public:
  // Zeroed and aligned to 8 bytes. require_untouched() watches the padding after it.
  void* place(size_t size);
  void require_untouched(std::string_view what) const;

 private:
  static constexpr size_t kRoom = 4096;

  std::byte* end() const { return static_cast<std::byte*>(pages_.data()) + kRoom; }

  GuardedPages pages_{kRoom, GuardSide::After};
  size_t padding_ = 0;
};

using Bytes = std::vector<uint8_t>;

class Host {
 public:
  // `growth` lengthens every struct by zeroed bytes, as a later version would.
  Host(const abi::Library& plugin, abi::Revision revision, size_t growth = 0);
  explicit Host(const abi::Library& plugin) : Host(plugin, plugin.revision()) {}

  const abi::Library& plugin() const { return plugin_; }
  // Whether both sides' versions have the function, and whether the plugin also filled its slot.
  bool expects(abi::Struct function) const;
  bool can_call(abi::Struct function) const { return expects(function) && plugin_.has(function); }

  // Takes the newest struct, and returns it with the results. Throws the plugin's error.
  template <class Args>
  Args call(Args args) {
    throw_if_error(try_call(args));
    return args;
  }
  template <class Args>
  PJRT_Error* try_call(Args& args) {
    return invoke(abi::kStructOf<Args>, &args);
  }
  // Frees the error.
  void throw_if_error(PJRT_Error* error);

  // The first of these creates the client.
  PJRT_Client* client();
  PJRT_Device* device();
  // Null where the two sides have no memory spaces in common.
  PJRT_Memory* memory();

  // These wait until they are done.
  PJRT_Buffer* put(const void* data, PJRT_Buffer_Type type, const Dims& dims,
                   const Dims& byte_strides = {});
  Bytes get(PJRT_Buffer* buffer, PJRT_Buffer_MemoryLayout* layout = nullptr);
  PJRT_LoadedExecutable* compile(std::string_view mlir);
  // Does not wait.
  std::vector<PJRT_Buffer*> execute(PJRT_LoadedExecutable* executable,
                                    const std::vector<PJRT_Buffer*>& arguments,
                                    PJRT_ExecuteOptions options = {});
  // Frees the event.
  void await(PJRT_Event* event);

 private:
  PJRT_Error* invoke(abi::Struct function, void* newest);
  void* lay_out(abi::Struct which, const void* newest, GuardedPage& page) const;

  abi::Library plugin_;
  abi::Revision revision_;
  size_t growth_;
  std::vector<abi::Struct> common_functions_;
  PJRT_Client* client_ = nullptr;
  std::string_view last_failed_;  // Names the function in an error.
};

}  // namespace nybble::probe
