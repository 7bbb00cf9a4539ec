// The attribute parser's types.
#include <bit>

#include "base/scalar.h"
#include "reader/text/attribute_parser.h"
#include "reader/text/literals.h"

namespace nybble::reader::text {

using Kind = Type::Kind;

const Type* AttributeParser::type() {
  const Nested nested(*this);
  if (in_.peek() == '!') return dialect_type();
  if (in_.peek() == '(') {
    std::vector<const Type*> inputs = type_list("(", ")");
    in_.expect("->");
    return module_.add(Type::group(Kind::Function, std::move(inputs), result_types()));
  }
  if (in_.peek_identifier().empty()) in_.expected("a type");
  const std::string_view name = in_.identifier();
  if (name == "tensor" || name == "memref") return module_.add(shaped_type(name == "memref"));
  if (name == "tuple") return module_.add(Type::group(Kind::Tuple, type_list("<", ">")));
  if (name == "complex") {
    in_.expect("<");
    const Type* part = type();
    in_.expect(">");
    return module_.add(Type::complex(*part));
  }
  if (in_.adjacent() != '<') return module_.add(Type::named(name));
  return module_.add(Type::opaque(fmt::format("{}{}", name, optional_body())));
}

std::vector<const Type*> AttributeParser::type_list(std::string_view open, std::string_view close) {
  std::vector<const Type*> types;
  in_.list(open, close, [&] { types.push_back(type()); });
  return types;
}

std::vector<const Type*> AttributeParser::result_types() {
  return in_.peek() == '(' ? type_list("(", ")") : std::vector{type()};
}

std::string_view AttributeParser::optional_body() {
  return in_.adjacent() == '<' ? in_.skip_brackets() : "";
}

const Type* AttributeParser::dialect_type() {
  in_.expect("!");
  const std::string_view name = in_.identifier();
  if (const auto alias = type_aliases_.find(name); alias != type_aliases_.end()) {
    return alias->second;
  }
  if (name == "stablehlo.token" || name == "mhlo.token") return module_.add(Type::token());
  if (name == "stablehlo.future")
    return module_.add(Type::group(Kind::Future, type_list("<", ">")));
  if (name == "quant.uniform") return module_.add(quantized_type());
  return module_.add(Type::opaque(fmt::format("!{}{}", name, optional_body())));
}

Type AttributeParser::shaped_type(bool is_buffer) {
  in_.expect("<");
  std::optional<Dims> dims;
  if (in_.accept("*")) {
    in_.expect("x");
  } else {
    for (dims.emplace(); is_digit(in_.peek()) || in_.peek() == '?'; in_.expect("x")) {
      dims->push_back(in_.accept("?") ? kDynamic : in_.dimension());
    }
  }
  Type result = Type::tensor(*type(), std::move(dims));
  result.is_buffer = is_buffer;
  while (in_.accept(",")) result.bounds = attribute()->fields.integers("bounds");
  in_.expect(">");
  return result;
}

// <i8<-127:127>:f32, 0.5:3> for a whole tensor, or <u8:f32:1, {0.5:3, 0.25}> along an axis.
Type AttributeParser::quantized_type() {
  in_.expect("<");
  const size_t start = in_.position();
  std::string name(in_.identifier());
  if (name.size() > 1 && name[0] == 'u' && is_digit(name[1])) name.insert(1, "i");
  const Type storage = Type::named(name);
  if (!is_integer(storage.element)) in_.fail_at(start, "expected an integer storage type");
  Quantization quantization{.min = decode_integer(lowest_bits(storage.element), storage.element),
                            .max = decode_integer(highest_bits(storage.element), storage.element)};
  if (in_.accept("<")) {
    quantization.min = in_.integer();
    in_.expect(":");
    quantization.max = in_.integer();
    in_.expect(">");
  }
  in_.expect(":");
  const Type* expressed = type();
  if (in_.accept(":")) quantization.axis = in_.integer();
  in_.expect(",");
  const auto pair = [&] {
    quantization.scales.push_back(std::bit_cast<double>(parse_literal(in_, ElementType::F64)));
    quantization.zero_points.push_back(in_.accept(":") ? in_.integer() : 0);
  };
  if (quantization.axis) {
    in_.list("{", "}", pair);
  } else {
    pair();
  }
  in_.expect(">");
  return Type::quantized(storage, *expressed, std::move(quantization));
}

}  // namespace nybble::reader::text
