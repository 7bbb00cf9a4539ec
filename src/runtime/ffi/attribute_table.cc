#include "runtime/ffi/attribute_table.h"

#include "base/xla_types.h"

namespace nybble::runtime::ffi {

AttributeTable::AttributeTable(std::span<const ir::CallAttribute> attributes) {
  for (const ir::CallAttribute& attribute : attributes) {
    names_.push_back(&strings_.emplace_back(Bytes{attribute.name.data(), attribute.name.size()}));
    add_value(attribute);
  }
  table_ = {{}, std::ssize(kinds_), kinds_.data(), names_.data(), values_.data()};
}

void AttributeTable::add(AttributeKind kind, const void* value) {
  kinds_.push_back(kind);
  values_.push_back(value);
}

void AttributeTable::add_value(const ir::CallAttribute& attribute) {
  using Kind = ir::CallAttribute::Kind;
  const Shape& shape = attribute.tensor.shape;
  const void* data = attribute.tensor.memory.data();
  switch (attribute.kind) {
    case Kind::Scalar:
      return add(AttributeKind::Scalar, &scalars_.emplace_back(Scalar{xla_code(shape.type), data}));
    case Kind::Array:
      return add(AttributeKind::Array,
                 &arrays_.emplace_back(
                     Array{xla_code(shape.type), static_cast<size_t>(shape.count()), data}));
    case Kind::String:
      return add(AttributeKind::String,
                 &strings_.emplace_back(Bytes{attribute.text.data(), attribute.text.size()}));
    case Kind::Dictionary:
      nested_.push_back(std::make_unique<AttributeTable>(attribute.entries));
      return add(AttributeKind::Dictionary, &nested_.back()->table());
  }
}

}  // namespace nybble::runtime::ffi
