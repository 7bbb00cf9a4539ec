// PJRT's lists and named values.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/structs.h"
#include "base/error.h"

namespace nybble::abi {

// A host's pointer and count. `what` names the field in the message.
template <class T>
std::span<T> list_of(T* data, size_t count, std::string_view what) {
  require(data != nullptr || count == 0, "{} is null, but its length is {}", what, count);
  return {data, count};
}

inline std::string_view text_of(const char* data, size_t size, std::string_view what) {
  return {list_of(data, size, what).data(), size};
}

// The host borrows the text.
inline void lend(std::string_view text, const char*& data, size_t& size) {
  data = text.data();
  size = text.size();
}

// The distance between the elements of an array of structs, which a later version may lengthen.
size_t array_stride(const void* first, size_t count, size_t known_size);

// A copy of an array of structs that have had one layout, each with exactly the known size.
template <class T>
std::vector<T> copy_array(const T* first, size_t count, std::string_view what) {
  list_of(first, count, what);
  const size_t stride = array_stride(first, count, sizeof(T));
  std::vector<T> copy(count);
  for (size_t i = 0; i < count; ++i) {
    std::copy_n(reinterpret_cast<const std::byte*>(first) + i * stride, info(kStructOf<T>).size,
                reinterpret_cast<std::byte*>(&copy[i]));
    copy[i] = sized(copy[i]);
    if constexpr (requires { T::extension_start; }) copy[i].extension_start = nullptr;
  }
  return copy;
}

// These refer to the names and lists that they are given.
PJRT_NamedValue named_integer(std::string_view name, int64_t value);
PJRT_NamedValue named_float(std::string_view name, float value);
PJRT_NamedValue named_list(std::string_view name, std::span<const int64_t> values);

std::string_view name_of(const PJRT_NamedValue& value);
// A list's numbers are joined by commas.
std::string value_text(const PJRT_NamedValue& value);

using StableHloVersion = std::array<int64_t, 3>;
constexpr std::string_view kCurrentStableHlo = "stablehlo_current_version";
constexpr std::string_view kMinimumStableHlo = "stablehlo_minimum_version";
constexpr StableHloVersion kOldestStableHlo = {0, 9, 0};

// Hosts older than PJRT 0.61 do not lower the version that a plugin advertises to their own: they
// fail every compile. This is the newest that all of them can write.
constexpr StableHloVersion kStableHloOfOldHosts = {1, 7, 8};
constexpr int kFirstHostThatClampsStableHlo = 61;

}  // namespace nybble::abi
