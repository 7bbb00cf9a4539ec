// Values that a host sends with one call, for the FFI handlers in it.
#pragma once

#include <memory>
#include <vector>

#include "abi/pjrt.h"
#include "runtime/ffi/attribute_table.h"

namespace nybble::pjrt {

class CustomOptions {
 public:
  // A copy, or null if there are none.
  static std::unique_ptr<CustomOptions> read(const PJRT_ExecuteOptions& options);

  explicit CustomOptions(std::vector<ir::CallAttribute> values) : values_(std::move(values)) {}

  const runtime::ffi::Attributes& table() const { return table_.table(); }

 private:
  std::vector<ir::CallAttribute> values_;
  runtime::ffi::AttributeTable table_{values_};
};

}  // namespace nybble::pjrt
