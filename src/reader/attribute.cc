#include "reader/attribute.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace nybble::reader {
namespace {

using Kind = Attribute::Kind;

// Lists of integers describe axes and devices. A splat could otherwise ask for terabytes.
constexpr int64_t kMaxListLength = 1 << 20;

void expect(const Attribute& attribute, bool matches, std::string_view what) {
  if (attribute.kind == Kind::Unreadable) unimplemented("{}", attribute.text);
  if (!matches) invalid("expected {}, but found {}", what, attribute);
}

template <class Read>
auto read_entry(std::string_view name, const Attribute& attribute, Read read) {
  try {
    return (attribute.*read)();
  } catch (const Error& error) {
    fail(error.code(), "attribute {}: {}", name, error.what());
  }
}

// MLIR gives a narrow element a byte of its own.
int64_t stored_bytes(ElementType type) { return ceil_div(bit_width(type), 8); }

// Booleans were stored as bits by most producers, and as bytes by some.
void read_booleans(std::string_view data, const Tensor& tensor) {
  const int64_t count = tensor.shape.count();
  const bool as_bytes = std::ssize(data) == count;
  require(as_bytes || std::ssize(data) == ceil_div(count, 8), "{} bytes cannot hold a {}",
          data.size(), tensor.shape);
  for (int64_t i = 0; i < count; ++i) {
    tensor.memory.as<uint8_t>()[i] = (as_bytes ? data[i] : data[i / 8] >> (i % 8)) & 1;
  }
}

}  // namespace

const Attribute* Dictionary::find(std::string_view name) const {
  for (const NamedAttribute& entry : entries) {
    if (entry.name == name) return entry.value;
  }
  return nullptr;
}

const Attribute& Dictionary::get(std::string_view name) const {
  const Attribute* value = find(name);
  require(value != nullptr, "the attribute {} is missing", name);
  return *value;
}

int64_t Dictionary::integer(std::string_view name) const {
  return read_entry(name, get(name), &Attribute::as_integer);
}

int64_t Dictionary::integer(std::string_view name, int64_t otherwise) const {
  return find(name) != nullptr ? integer(name) : otherwise;
}

double Dictionary::number(std::string_view name) const {
  return read_entry(name, get(name), &Attribute::as_number);
}

bool Dictionary::flag(std::string_view name) const {
  const Attribute* value = find(name);
  return value != nullptr && (value->kind == Kind::Unit || integer(name) != 0);
}

std::string_view Dictionary::string(std::string_view name) const {
  const Attribute* value = find(name);
  return value != nullptr ? read_entry(name, *value, &Attribute::as_string) : "";
}

Dims Dictionary::integers(std::string_view name) const {
  const Attribute* value = find(name);
  return value != nullptr ? read_entry(name, *value, &Attribute::as_integers) : Dims{};
}

std::span<const Attribute* const> Dictionary::array(std::string_view name) const {
  const Attribute* value = find(name);
  if (value == nullptr) return {};
  return read_entry(name, *value, &Attribute::as_array);
}

int64_t Attribute::as_integer() const {
  expect(*this, kind == Kind::Integer, "an integer");
  return integer;
}

double Attribute::as_number() const {
  expect(*this, kind == Kind::Float || kind == Kind::Integer, "a number");
  return kind == Kind::Float ? real : static_cast<double>(integer);
}

std::string_view Attribute::as_string() const {
  expect(*this, kind == Kind::String || kind == Kind::Symbol || kind == Kind::Keyword, "a name");
  return text;
}

const Type& Attribute::as_type() const {
  expect(*this, kind == Kind::Type, "a type");
  return *type;
}

std::span<const Attribute* const> Attribute::as_array() const {
  expect(*this, kind == Kind::Array, "an array");
  return items;
}

const Dictionary& Attribute::as_dictionary() const {
  expect(*this, kind == Kind::Dictionary || kind == Kind::Struct, "a dictionary");
  return fields;
}

Dims Attribute::as_integers() const {
  Dims values;
  if (kind == Kind::Array) {
    for (const Attribute* item : items) {
      values = concat(std::move(values),
                      item->kind == Kind::Array ? item->as_integers() : Dims{item->as_integer()});
    }
    return values;
  }
  expect(
      *this,
      kind == Kind::Elements && (is_integer(type->element) || type->element == ElementType::Bool),
      "a list of integers");
  const int64_t count = type->shape().count();
  require(count <= kMaxListLength, "a list has {} integers; the limit is {}", count,
          kMaxListLength);
  const Tensor stored = stored_elements();
  values.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    values.push_back(stored.integer(stored.shape.rank() == 0 ? 0 : i));
  }
  return values;
}

bool Attribute::is_splat() const {
  expect(*this, kind == Kind::Elements, "dense elements");
  const Shape shape = type->shape();
  if (shape.count() == 0 || std::ssize(text) != stored_bytes(shape.type)) return false;
  // One byte also holds up to eight different booleans.
  return shape.type != ElementType::Bool || shape.count() > 8 || text[0] == 0 || text[0] == '\xff';
}

Tensor Attribute::stored_elements() const {
  const Shape shape = is_splat() ? Shape{type->element, {}} : type->shape();
  require(shape.type != ElementType::Token, "a token has no elements");
  const int64_t count = shape.count();
  if (count == 0) return Tensor::zeros(shape);
  const bool is_bool = shape.type == ElementType::Bool;
  require(is_bool ? std::ssize(text) >= ceil_div(count, 8)
                  : std::ssize(text) == count * stored_bytes(shape.type),
          "{} bytes are the wrong size for the elements of a {}", text.size(), *type);
  Tensor tensor{shape, Memory::allocate(shape.bytes())};
  if (is_bool) {
    read_booleans(text, tensor);
  } else if (is_packed(shape.type)) {
    pack(reinterpret_cast<const std::byte*>(text.data()), count, bit_width(shape.type),
         tensor.memory.data());
  } else {
    std::memcpy(tensor.memory.data(), text.data(), text.size());
  }
  return tensor;
}

Tensor Attribute::as_tensor() const {
  Tensor stored = stored_elements();
  if (stored.shape == type->shape()) return stored;
  Tensor tensor = Tensor::zeros(type->shape());
  const int parts = is_complex(tensor.shape.type) ? 2 : 1;
  const int64_t count = tensor.shape.count() * parts;
  for (int64_t i = 0; i < count; ++i) tensor.set_bits(i, stored.bits(i % parts));
  return tensor;
}

}  // namespace nybble::reader
