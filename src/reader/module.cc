#include "reader/module.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "reader/bytecode/bytecode.h"
#include "reader/text/text.h"

namespace nybble::reader {

using Kind = Attribute::Kind;

void Module::set_top_level(Block block) {
  if (block.operations.size() == 1 && block.operations[0].name == "builtin.module") {
    root = std::move(block.operations[0]);
    require(root.regions.size() == 1, "a module has one region, not {}", root.regions.size());
    return;
  }
  root.name = "builtin.module";
  root.regions.push_back(std::move(block));
}

ValueId Module::add_value(const Type* type) {
  value_types.push_back(type);
  return static_cast<ValueId>(value_types.size() - 1);
}

const Attribute* Module::add(Attribute attribute) {
  for (const Attribute* item : attribute.items) attribute.size.add_child(item->size);
  for (const auto& [name, value] : attribute.fields.entries) attribute.size.add_child(value->size);
  return &attributes_.emplace_back(std::move(attribute));
}

const Attribute* Module::number(uint64_t bits, const Type* type) {
  if (type->kind != Type::Kind::Scalar || is_complex(type->element)) {
    return unreadable(fmt::format("numbers of type {} are not supported", *type));
  }
  const ElementType element = type->element;
  bits &= low_mask(element == ElementType::Bool ? 1 : bit_width(element));
  if (is_float(element)) {
    return add({.kind = Kind::Float,
                .type = type,
                .integer = static_cast<int64_t>(bits),
                .real = decode_number(bits, element)});
  }
  return add({.kind = Kind::Integer, .type = type, .integer = decode_integer(bits, element)});
}

const Attribute* Module::real(double value) {
  return number(std::bit_cast<uint64_t>(value), &f64_);
}

const Attribute* Module::integers(const Dims& values) {
  std::vector<const Attribute*> items;
  for (const int64_t value : values) items.push_back(integer(value));
  return array(std::move(items));
}

const Attribute* Module::text(Kind kind, std::string_view text) {
  return add({.kind = kind, .text = text});
}

const Attribute* Module::array(std::vector<const Attribute*> items) {
  return add({.kind = Kind::Array, .items = std::move(items)});
}

const Attribute* Module::dictionary(Dictionary fields) {
  std::ranges::sort(fields.entries, {}, &NamedAttribute::name);
  return add({.kind = Kind::Dictionary, .fields = std::move(fields)});
}

const Attribute* Module::structure(std::string_view name, Dictionary fields) {
  return add({.kind = Kind::Struct, .text = name, .fields = std::move(fields)});
}

const Attribute* Module::type_attribute(const Type* type) {
  return add({.kind = Kind::Type, .type = type, .size = {.nodes = type->size.nodes}});
}

const Attribute* Module::elements(const Type* type, std::string_view data) {
  return add({.kind = Kind::Elements, .type = type, .text = data});
}

const Attribute* Module::unreadable(std::string why) {
  return text(Kind::Unreadable, keep(std::move(why)));
}

bool is_bytecode(std::string_view source) { return source.starts_with("ML\xefR"); }

std::unique_ptr<Module> parse_module(std::string_view source, int first_line) {
  auto module = std::make_unique<Module>();
  if (is_bytecode(source)) {
    bytecode::read(source, *module);
  } else {
    text::read(source, first_line, *module);
  }
  return module;
}

}  // namespace nybble::reader
