// Writes attributes as text that our parser reads back.
#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/join.h"
#include "reader/attribute.h"

namespace nybble::reader {
namespace {

using Kind = Attribute::Kind;

std::string number_literal(uint64_t bits, ElementType type) {
  if (type == ElementType::Bool) return bits != 0 ? "true" : "false";
  if (is_unsigned(type)) return std::to_string(bits);
  if (is_signed(type)) return std::to_string(decode_integer(bits, type));
  const double value = decode_number(bits, type);
  if (!std::isfinite(value)) return fmt::format("0x{:X}", bits);
  if (type == ElementType::F64) return float_literal(value);
  const std::string digits = fmt::format("{}", static_cast<float>(value));
  double shortest = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), shortest);
  return float_literal(shortest);
}

void append_nested(const Tensor& tensor, int axis, int64_t& next, std::string& text) {
  if (axis == tensor.shape.rank()) {
    text += element_literal(tensor, next++);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < tensor.shape.dims[axis]; ++i) {
    if (i > 0) text += ", ";
    append_nested(tensor, axis + 1, next, text);
  }
  text += ']';
}

std::string elements_text(const Attribute& attribute, int64_t limit) {
  std::string text;
  try {
    const Tensor tensor = attribute.stored_elements();
    int64_t next = 0;
    if (tensor.shape.count() > limit) {
      return "dense_resource<__elided__> : " + to_string(*attribute.type);
    }
    if (attribute.type->half_part) {
      const auto hex = [](unsigned char byte) { return fmt::format("{:02X}", byte); };
      text = "\"0x" + joined(attribute.text, "", hex) + "\"";
    } else if (tensor.shape.count() > 0) {
      append_nested(tensor, 0, next, text);
    }
  } catch (const Error& error) {
    return fmt::format("#unreadable<{}>", quoted(error.what()));
  }
  return fmt::format("dense<{}> : {}", text, to_string(*attribute.type));
}

std::string name_text(std::string_view name) {
  const bool plain = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                     std::ranges::all_of(name, [](unsigned char c) {
                       return std::isalnum(c) != 0 || c == '_' || c == '.' || c == '$';
                     });
  return plain ? std::string(name) : quoted(name);
}

std::string fields_text(const Dictionary& fields, int64_t limit) {
  return joined(fields.entries, ", ", [&](const auto& entry) {
    const auto& [name, value] = entry;
    return name_text(name) + (value->kind == Kind::Unit ? "" : " = " + to_string(*value, limit));
  });
}

std::string scalar_text(const Attribute& attribute) {
  const Type& type = *attribute.type;
  const std::string literal = number_literal(attribute.integer, type.element);
  const bool implied =
      !type.is_index && (type.element == ElementType::Bool || type.element == ElementType::I64 ||
                         (type.element == ElementType::F64 && std::isfinite(attribute.real)));
  return implied ? literal : fmt::format("{} : {}", literal, to_string(type));
}

}  // namespace

std::string quoted(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~' || c == '"' || c == '\\') {
      literal += fmt::format("\\{:02X}", c);
    } else {
      literal += static_cast<char>(c);
    }
  }
  return literal + '"';
}

std::string element_literal(const Tensor& tensor, int64_t index) {
  const ElementType type = real_type(tensor.shape.type);
  if (!is_complex(tensor.shape.type)) return number_literal(tensor.bits(index), type);
  return fmt::format("({}, {})", number_literal(tensor.bits(2 * index), type),
                     number_literal(tensor.bits(2 * index + 1), type));
}

std::string to_string(const Attribute& attribute, int64_t element_limit) {
  switch (attribute.kind) {
    case Kind::Unit:
      return "unit";
    case Kind::Integer:
    case Kind::Float:
      return scalar_text(attribute);
    case Kind::String:
      return quoted(attribute.text);
    case Kind::Symbol:
      return "@" + name_text(attribute.text);
    case Kind::Keyword:
      return name_text(attribute.text);
    case Kind::Type:
      return to_string(*attribute.type);
    case Kind::Array: {
      const auto text_of = [&](const Attribute* item) { return to_string(*item, element_limit); };
      return "[" + joined(attribute.items, ", ", text_of) + "]";
    }
    case Kind::Dictionary:
      return "{" + fields_text(attribute.fields, element_limit) + "}";
    case Kind::Struct:
      return fmt::format("#{}<{}>", attribute.text, fields_text(attribute.fields, element_limit));
    case Kind::Elements:
      return elements_text(attribute, element_limit);
    case Kind::Unreadable:
      break;
  }
  return fmt::format("#unreadable<{}>", quoted(attribute.text));
}

}  // namespace nybble::reader
