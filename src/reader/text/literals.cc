#include "reader/text/literals.h"

#include <charconv>
#include <limits>

#include "base/arithmetic.h"
#include "base/scalar.h"

namespace nybble::reader::text {
namespace {

template <class T, class... Base>
std::errc convert(std::string_view text, T& value, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return end == text.end() ? error : std::errc::invalid_argument;
}

std::optional<uint64_t> float_bits(std::string_view text, ElementType type) {
  double value = 0;
  const std::errc error = convert(text, value);
  if (error == std::errc::invalid_argument) return std::nullopt;
  if (error == std::errc::result_out_of_range) {
    const bool tiny = text.find('-', 1) != std::string_view::npos;
    value = (tiny ? 0 : std::numeric_limits<double>::infinity()) * (text[0] == '-' ? -1 : 1);
  }
  return encode_number(value, type);
}

// MLIR's integers are signless: i8 takes both -1 and 255.
std::optional<uint64_t> integer_bits(std::string_view text, ElementType type) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  uint64_t magnitude = 0;
  const std::errc error = text.starts_with("0x") ? convert(text.substr(2), magnitude, 16)
                                                 : convert(text, magnitude, 10);
  const uint64_t mask = low_mask(type == ElementType::Bool ? 1 : bit_width(type));
  const uint64_t most_negative = is_unsigned(type) || is_float(type) ? 0 : mask / 2 + 1;
  if (error != std::errc() || magnitude > (negative ? most_negative : mask)) return std::nullopt;
  return (negative ? 0 - magnitude : magnitude) & mask;
}

void append_element(Scanner& in, const Type& type, std::string& data) {
  const ElementType part = type.half_part.value_or(real_type(type.element));
  const auto append = [&] {
    const uint64_t bits = parse_literal(in, part);
    data.append(reinterpret_cast<const char*>(&bits), ceil_div(bit_width(part), 8));
  };
  if (part == type.element) return append();
  in.expect("(");
  append();
  in.expect(",");
  append();
  in.expect(")");
}

void append_nested(Scanner& in, const Type& type, size_t axis, std::string& data) {
  if (axis == type.dims.size()) return append_element(in, type, data);
  const size_t start = in.position();
  int64_t count = 0;
  in.list("[", "]", [&] {
    append_nested(in, type, axis + 1, data);
    ++count;
  });
  if (count != type.dims[axis]) {
    in.fail_at(start, fmt::format("the list has {} items, but dimension {} of {} has {}", count,
                                  axis, type.shape(), type.dims[axis]));
  }
}

}  // namespace

uint64_t parse_literal(Scanner& in, ElementType type) {
  if (type == ElementType::Bool && in.accept_word("true")) return 1;
  if (type == ElementType::Bool && in.accept_word("false")) return 0;
  const size_t start = in.position();
  const std::string_view text = in.number();
  const bool is_decimal_float = is_float(type) && text.find('x') == std::string_view::npos;
  const std::optional<uint64_t> bits =
      is_decimal_float ? float_bits(text, type) : integer_bits(text, type);
  if (!bits) in.fail_at(start, fmt::format("{} is not a value of {}", text, type));
  return *bits;
}

std::string parse_dense_data(Scanner& in, const Type& type) {
  const Shape shape = type.shape();
  std::string data;
  if (in.peek() == '"') return parse_hex_string(in);
  if (in.peek() == '[') {
    append_nested(in, type, 0, data);
  } else if (in.peek() != '>' || shape.count() > 0) {
    append_element(in, type, data);
    if (shape.type == ElementType::Bool && data[0] != 0) data[0] = '\xff';
  }
  return data;
}

std::string parse_hex_string(Scanner& in) {
  const size_t start = in.position();
  const std::string text = in.string_literal();
  bool valid = text.starts_with("0x") && text.size() % 2 == 0;
  std::string data;
  data.reserve(text.size() / 2);
  for (size_t i = 2; valid && i < text.size(); i += 2) {
    const int high = hex_digit(text[i]);
    const int low = hex_digit(text[i + 1]);
    valid = high >= 0 && low >= 0;
    data += static_cast<char>(high * 16 + low);
  }
  if (!valid) in.fail_at(start, "expected 0x and pairs of hexadecimal digits");
  return data;
}

}  // namespace nybble::reader::text
