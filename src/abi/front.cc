#include "abi/front.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <utility>

#include "abi/retired.h"

namespace nybble::abi {
namespace {

// Some hosts copy the table by value at their own size, which may be larger than ours.
constexpr size_t kPaddedSlots = 512;

struct PaddedTable {
  size_t struct_size;
  PJRT_Extension_Base* extension_start;
  PJRT_Api_Version version;
  std::array<Entry, kPaddedSlots> slots;
};
static_assert(offsetof(PaddedTable, slots) == kFirstSlotOffset);

const Offer* offer = nullptr;
PaddedTable* presented_table = nullptr;
std::atomic<int> newest_possible_host = std::numeric_limits<int>::max();

// Returns the layout that it read.
const Layout& widen(Struct which, const void* old, Scratch& newest) {
  const ChangedStruct* changed = changes_of(which);
  if (changed == nullptr) refuse_short_struct(which, struct_size_of(old), info(which).size);
  const Layout& layout = identify(*changed, struct_size_of(old), offer->pinned);
  if (layout.last_minor_of_size < newest_possible_host.load(std::memory_order_relaxed)) {
    newest_possible_host = layout.last_minor_of_size;
  }
  std::fill_n(newest.bytes, info(which).size, std::byte{0});
  *reinterpret_cast<size_t*>(&newest) = info(which).size;
  copy_to_newest(layout, old, &newest);
  return layout;
}

PJRT_Error* call_with_old_args(Struct function, void* args) {
  Scratch newest;
  const Layout& layout = widen(function, args, newest);
  PJRT_Error* error = call_handler(function, &newest);
  if (error != nullptr) return error;
  if (function == Struct::Executable_Serialize_Args) {
    wrap_serialized_executable(*reinterpret_cast<PJRT_Executable_Serialize_Args*>(&newest));
  }
  copy_from_newest(layout, &newest, args);
  return nullptr;
}

// Execute writes through its pointers, and never to its own struct.
PJRT_Error* execute_with_old_options(PJRT_LoadedExecutable_Execute_Args args) {
  Scratch options;
  const Layout& layout = widen(Struct::ExecuteOptions, args.options, options);
  args.options = reinterpret_cast<PJRT_ExecuteOptions*>(&options);
  // Before this became a choice, it was how callbacks always worked.
  if (layout.end <= offsetof(PJRT_ExecuteOptions, use_major_to_minor_data_layout_for_callbacks)) {
    args.options->use_major_to_minor_data_layout_for_callbacks = true;
  }
  return call_handler(args);
}

PJRT_Error* route(Struct function, void* args) noexcept try {
  require(args != nullptr, "{} was called with no arguments", info(function).name);
  if (struct_size_of(args) < info(function).size) return call_with_old_args(function, args);
  if (function == Struct::LoadedExecutable_Execute_Args) {
    const auto& execute = *static_cast<PJRT_LoadedExecutable_Execute_Args*>(args);
    if (execute.options != nullptr &&
        execute.options->struct_size < PJRT_ExecuteOptions_STRUCT_SIZE) {
      return execute_with_old_options(execute);
    }
  }
  return call_handler(function, args);
} catch (...) {
  return returns_nothing(function) ? nullptr : to_pjrt(std::current_exception());
}

[[gnu::noinline]] PJRT_Error* dispatch(Struct function, void* args) noexcept {
  if (offer->observer == nullptr) return route(function, args);
  const auto start = std::chrono::steady_clock::now();
  PJRT_Error* error = route(function, args);
  const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
  offer->observer(function, args == nullptr ? 0 : struct_size_of(args), error, elapsed.count());
  return error;
}

template <size_t... Index>
constexpr std::array<Entry, sizeof...(Index)> make_entries(std::index_sequence<Index...>) {
  return {[](void* args) { return dispatch(Struct(Index), args); }...};
}

PJRT_Error* refuse_later_function(void* /*args*/) {
  constexpr std::string_view kMessage = "this function is newer than the plugin's PJRT version";
  return make_error(PJRT_Error_Code_UNIMPLEMENTED, kMessage.data(), kMessage.size());
}

PaddedTable make_table() {
  constexpr auto kEntries = make_entries(std::make_index_sequence<kFunctionCount>());
  const Table& layout = table_at(offer->pinned.value_or(Revision::newest()));
  PaddedTable table{layout.struct_size, offer->extensions,
                    sized(PJRT_Api_Version{.minor_version = offer->pinned ? offer->pinned->minor()
                                                                          : offer->minor})};
  table.slots.fill(refuse_later_function);
  size_t slot = 0;
  for (const Struct function : layout.functions()) table.slots[slot++] = kEntries[index(function)];
  for (const Entry later : offer->later_functions) {
    if (offer->pinned || slot == kPaddedSlots) break;
    table.slots[slot++] = later;
    table.struct_size += sizeof(Entry);
  }
  return table;
}

}  // namespace

std::optional<Revision> requested_revision() {
  const char* text = std::getenv("NYBBLE_PJRT_API");
  if (text == nullptr || *text == '\0') return std::nullopt;
  try {
    return Revision::parse(text);
  } catch (const Error& error) {
    invalid("NYBBLE_PJRT_API is \"{}\": {}", text, error.what());
  }
}

const PJRT_Api* open_front(Offer given) {
  add_retired_functions(given.handlers);
  if (given.failure) {
    given.handlers.add([](PJRT_Plugin_Initialize_Args&) { return to_pjrt(offer->failure); });
    given.handlers.add([](PJRT_Client_Create_Args&) { return to_pjrt(offer->failure); });
  }
  if (given.pinned) newest_possible_host = given.pinned->minor();
  offer = new Offer(std::move(given));
  presented_table = new PaddedTable(make_table());
  return reinterpret_cast<const PJRT_Api*>(presented_table);
}

std::optional<Revision> pinned_revision() { return offer->pinned; }

bool host_is_older_than(int minor) { return newest_possible_host < minor; }

Revision presumed_host() {
  return offer->pinned.value_or(
      Revision::last_of(newest_possible_host).value_or(Revision::newest()));
}

void replace_extensions(PJRT_Extension_Base* chain) { presented_table->extension_start = chain; }

PJRT_Error* call_handler(Struct function, void* newest_args) {
  const Entry handler = offer->handlers[function];
  if (handler == nullptr) unimplemented("{} is not implemented", info(function).name);
  return handler(newest_args);
}

}  // namespace nybble::abi
