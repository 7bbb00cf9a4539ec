#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "ir/custom_call.h"
#include "runtime/ffi/abi.h"

namespace nybble::runtime::ffi {

// Attributes as a handler reads them. They point into the ones given, which are in order of name.
class AttributeTable {
 public:
  explicit AttributeTable(std::span<const ir::CallAttribute> attributes);
  AttributeTable(const AttributeTable&) = delete;

  const Attributes& table() const { return table_; }

 private:
  void add(AttributeKind kind, const void* value);
  void add_value(const ir::CallAttribute& attribute);

  std::deque<Bytes> strings_;
  std::deque<Scalar> scalars_;
  std::deque<Array> arrays_;
  std::vector<std::unique_ptr<AttributeTable>> nested_;
  std::vector<AttributeKind> kinds_;
  std::vector<const Bytes*> names_;
  std::vector<const void*> values_;
  Attributes table_;
};

}  // namespace nybble::runtime::ffi
