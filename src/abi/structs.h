// Names for PJRT's structs. A function is known by the struct of its arguments.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "abi/names.h"
#include "abi/pjrt.h"

namespace nybble::abi {

// Arguments come first, so that a function's number is its slot in the newest table.
enum class Struct : uint8_t {
#define NYBBLE_ARGUMENTS(name) name##_Args,
#define NYBBLE_OTHER(name) name,
  NYBBLE_PJRT_FUNCTIONS(NYBBLE_ARGUMENTS) NYBBLE_PJRT_RETIRED_FUNCTIONS(NYBBLE_ARGUMENTS)
      NYBBLE_PJRT_OTHER_STRUCTS(NYBBLE_OTHER)
#undef NYBBLE_ARGUMENTS
#undef NYBBLE_OTHER
};

struct StructInfo {
  std::string_view name;  // For arguments, the function's.
  size_t size;            // The newest struct_size.
};

inline constexpr StructInfo kStructs[] = {
#define NYBBLE_ARGUMENTS(name) {"PJRT_" #name, PJRT_##name##_Args_STRUCT_SIZE},
#define NYBBLE_OTHER(name) {"PJRT_" #name, PJRT_##name##_STRUCT_SIZE},
    NYBBLE_PJRT_FUNCTIONS(NYBBLE_ARGUMENTS) NYBBLE_PJRT_RETIRED_FUNCTIONS(NYBBLE_ARGUMENTS)
        NYBBLE_PJRT_OTHER_STRUCTS(NYBBLE_OTHER)
#undef NYBBLE_ARGUMENTS
#undef NYBBLE_OTHER
};

constexpr size_t index(Struct which) { return static_cast<size_t>(which); }
constexpr const StructInfo& info(Struct which) { return kStructs[index(which)]; }

constexpr size_t kFirstSlotOffset = offsetof(PJRT_Api, PJRT_Error_Destroy);
constexpr size_t kNewestSlots = (sizeof(PJRT_Api) - kFirstSlotOffset) / sizeof(void*);
constexpr size_t kFunctionCount = index(Struct::Api_Version);

constexpr bool returns_nothing(Struct function) {
  return function == Struct::Error_Destroy_Args || function == Struct::Error_Message_Args;
}

template <class T>
struct StructOf;
#define NYBBLE_OTHER(name)                         \
  template <>                                      \
  struct StructOf<PJRT_##name> {                   \
    static constexpr Struct kValue = Struct::name; \
  };
#define NYBBLE_ARGUMENTS(name) NYBBLE_OTHER(name##_Args)
NYBBLE_PJRT_FUNCTIONS(NYBBLE_ARGUMENTS)
NYBBLE_PJRT_RETIRED_FUNCTIONS(NYBBLE_ARGUMENTS)
NYBBLE_PJRT_OTHER_STRUCTS(NYBBLE_OTHER)
#undef NYBBLE_ARGUMENTS
#undef NYBBLE_OTHER

template <class T>
constexpr Struct kStructOf = StructOf<T>::kValue;

// Fills in struct_size: sized(PJRT_Buffer_Delete_Args{.buffer = buffer}).
template <class T>
constexpr T sized(T value) {
  value.struct_size = info(kStructOf<T>).size;
  return value;
}

// Room for any struct of the newest version, with some to spare.
struct alignas(8) Scratch {
  std::byte bytes[384];
};

// How nearly every struct begins. Before 0.42 the second word was private to the caller.
struct Head {
  PJRT_HEAD;
};

// Any entry of a function table.
using Entry = PJRT_Error* (*)(void* args);

inline size_t struct_size_of(const void* value) { return *static_cast<const size_t*>(value); }

}  // namespace nybble::abi
