#include "pjrt/custom_options.h"

#include <algorithm>

#include "abi/values.h"

namespace nybble::pjrt {
namespace {

using Kind = ir::CallAttribute::Kind;

ir::CallAttribute to_attribute(const PJRT_NamedValue& value) {
  std::string name(abi::name_of(value));
  const auto numbers = [&](Kind kind, const Shape& shape, const void* data) {
    return ir::CallAttribute{std::move(name), kind, {shape, Memory::copy_of(data, shape.bytes())}};
  };
  switch (value.type) {
    case PJRT_NamedValue_kBool:
      return numbers(Kind::Scalar, {ElementType::Bool, {}}, &value.bool_value);
    case PJRT_NamedValue_kInt64:
      return numbers(Kind::Scalar, {ElementType::I64, {}}, &value.int64_value);
    case PJRT_NamedValue_kFloat:
      return numbers(Kind::Scalar, {ElementType::F32, {}}, &value.float_value);
    case PJRT_NamedValue_kInt64List: {
      const auto list = abi::list_of(value.int64_array_value, value.value_size, name);
      return numbers(Kind::Array, {ElementType::I64, {std::ssize(list)}}, list.data());
    }
    default:
      return {std::move(name), Kind::String, {}, abi::value_text(value)};
  }
}

}  // namespace

std::unique_ptr<CustomOptions> CustomOptions::read(const PJRT_ExecuteOptions& options) {
  if (options.num_custom_options == 0) return nullptr;
  std::vector<ir::CallAttribute> values;
  std::ranges::transform(
      abi::copy_array(options.custom_options, options.num_custom_options, "custom_options"),
      std::back_inserter(values), to_attribute);
  std::ranges::sort(values, {}, &ir::CallAttribute::name);
  return std::make_unique<CustomOptions>(std::move(values));
}

}  // namespace nybble::pjrt
