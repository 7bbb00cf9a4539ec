#include "abi/values.h"

#include "base/arithmetic.h"
#include "base/join.h"

namespace nybble::abi {
namespace {

PJRT_NamedValue named(std::string_view name, PJRT_NamedValue_Type type, size_t size) {
  return sized(PJRT_NamedValue{
      .name = name.data(), .name_size = name.size(), .type = type, .value_size = size});
}

}  // namespace

size_t array_stride(const void* first, size_t count, size_t known_size) {
  // Hosts leave some nested sizes uninitialised, so believe only a plausible one.
  constexpr size_t kLongestStruct = 1024;
  if (count < 2) return known_size;
  const size_t size = struct_size_of(first);
  if (size <= known_size || size > kLongestStruct) return known_size;
  const size_t stride = round_up(size, alignof(size_t));
  const bool repeats = struct_size_of(static_cast<const std::byte*>(first) + stride) == size;
  return repeats ? stride : known_size;
}

PJRT_NamedValue named_integer(std::string_view name, int64_t value) {
  PJRT_NamedValue result = named(name, PJRT_NamedValue_kInt64, 1);
  result.int64_value = value;
  return result;
}

PJRT_NamedValue named_float(std::string_view name, float value) {
  PJRT_NamedValue result = named(name, PJRT_NamedValue_kFloat, 1);
  result.float_value = value;
  return result;
}

PJRT_NamedValue named_list(std::string_view name, std::span<const int64_t> values) {
  PJRT_NamedValue result = named(name, PJRT_NamedValue_kInt64List, values.size());
  result.int64_array_value = values.data();
  return result;
}

std::string_view name_of(const PJRT_NamedValue& value) {
  return text_of(value.name, value.name_size, "a value's name");
}

std::string value_text(const PJRT_NamedValue& value) {
  switch (value.type) {
    case PJRT_NamedValue_kString:
      return std::string(text_of(value.string_value, value.value_size, name_of(value)));
    case PJRT_NamedValue_kInt64:
      return fmt::format("{}", value.int64_value);
    case PJRT_NamedValue_kFloat:
      return fmt::format("{}", value.float_value);
    case PJRT_NamedValue_kBool:
      return value.bool_value ? "true" : "false";
    case PJRT_NamedValue_kInt64List:
      return joined(list_of(value.int64_array_value, value.value_size, name_of(value)), ",");
  }
  invalid("the value {} has the unknown type {}", name_of(value), int{value.type});
}

}  // namespace nybble::abi
