#include "reader/type.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/join.h"

namespace nybble::reader {
namespace {

constexpr int64_t kMaxTreeNodes = 1 << 22;

std::string extent_text(int64_t extent) {
  return extent == kDynamic ? "?" : std::to_string(extent);
}

std::string list_text(const std::vector<const Type*>& types) {
  return joined(types, ", ", [](const Type* type) { return to_string(*type); });
}

std::string quantized_text(ElementType storage, const Quantization& quantization) {
  const std::string pairs = joined(sequence(std::ssize(quantization.scales)), ", ", [&](int64_t i) {
    return fmt::format("{}:{}", float_literal(quantization.scales[i]), quantization.zero_points[i]);
  });
  return fmt::format(
      "!quant.uniform<{}{}<{}:{}>:{}{}>", is_signed(storage) ? "i" : "u", bit_width(storage),
      quantization.min, quantization.max, quantization.expressed,
      quantization.axis ? fmt::format(":{}, {{{}}}", *quantization.axis, pairs) : ", " + pairs);
}

std::string element_text(const Type& type) {
  if (type.quantization) return quantized_text(type.element, *type.quantization);
  if (type.half_part) return fmt::format("complex<{}>", *type.half_part);
  return type.is_index ? "index" : std::string(info(type.element).name);
}

std::string tensor_text(const Type& type, const std::string& element) {
  std::string text = type.is_buffer ? "memref<" : "tensor<";
  if (!type.ranked) text += "*x";
  for (const int64_t extent : type.dims) text += extent_text(extent) + "x";
  text += element;
  for (size_t i = 0; i < type.bounds.size(); ++i) {
    text += (i == 0 ? ", #stablehlo.bounds<" : ", ") + extent_text(type.bounds[i]);
  }
  return text + (type.bounds.empty() ? ">" : ">>");
}

}  // namespace

void TreeSize::add_child(const TreeSize& child) {
  nodes += child.nodes;
  depth = std::max(depth, child.depth + 1);
  require(nodes <= kMaxTreeNodes, "a type or attribute has more than {} parts", kMaxTreeNodes);
  require(depth <= kMaxDepth, "a type or attribute nests more than {} deep", kMaxDepth);
}

Type Type::scalar(ElementType element) { return {.kind = Kind::Scalar, .element = element}; }

Type Type::named(std::string_view name) {
  if (name == "index") return index();
  std::optional<ElementType> element = element_type_named(name);
  if (!element && name.starts_with("si")) element = element_type_named(name.substr(1));
  return element && element != ElementType::Token ? scalar(*element) : opaque(std::string(name));
}

Type Type::index() { return {.kind = Kind::Scalar, .element = ElementType::I64, .is_index = true}; }

Type Type::token() { return {.kind = Kind::Token, .element = ElementType::Token}; }

Type Type::opaque(std::string spelling) { return {.spelling = std::move(spelling)}; }

Type Type::complex(const Type& part) {
  if (part.kind != Kind::Scalar || !is_float(part.element) || bit_width(part.element) < 16) {
    return opaque(fmt::format("complex<{}>", part));
  }
  if (bit_width(part.element) > 16) return scalar(complex_type(part.element));
  return {.kind = Kind::Scalar, .element = ElementType::U32, .half_part = part.element};
}

Type Type::quantized(const Type& storage, const Type& expressed, Quantization quantization) {
  require(storage.kind == Kind::Scalar && is_integer(storage.element) &&
              expressed.kind == Kind::Scalar && is_float(expressed.element),
          "a quantized type stores floats as integers, not {} as {}", expressed, storage);
  require(quantization.scales.size() == quantization.zero_points.size(),
          "a quantized type has {} scales but {} zero points", quantization.scales.size(),
          quantization.zero_points.size());
  quantization.expressed = expressed.element;
  Type type = scalar(storage.element);
  type.quantization = std::make_shared<Quantization>(std::move(quantization));
  return type;
}

Type Type::tensor(const Type& element, std::optional<Dims> dims) {
  Type type = element;
  type.kind = Kind::Tensor;
  type.ranked = dims.has_value();
  type.dims = std::move(dims).value_or(Dims{});
  return element.kind == Kind::Scalar ? type
                                      : opaque(tensor_text(type, fmt::format("{}", element)));
}

Type Type::group(Kind kind, std::vector<const Type*> members, std::vector<const Type*> results) {
  Type type{.kind = kind, .members = std::move(members), .results = std::move(results)};
  for (const Type* member : type.members) type.size.add_child(member->size);
  for (const Type* result : type.results) type.size.add_child(result->size);
  return type;
}

bool Type::is_static() const { return ranked && std::ranges::count(dims, kDynamic) == 0; }

Shape Type::shape() const {
  if (kind == Kind::Token) return {ElementType::Token, {0}};
  if (kind == Kind::Opaque) unimplemented("the type {} is not supported", *this);
  require(kind == Kind::Tensor || kind == Kind::Scalar, "expected a tensor, but found {}", *this);
  if (!is_static()) unimplemented("the shape of {} is not known at compile time", *this);
  Shape result{element, dims};
  validate(result);
  return result;
}

bool Type::admits(const Shape& shape) const {
  if (kind == Kind::Opaque) unimplemented("the type {} is not supported", *this);
  if (kind == Kind::Function || shape.type != element) return false;
  if (kind == Kind::Token || !ranked) return true;
  require(bounds.empty() || bounds.size() == dims.size(), "{} needs a bound for each dimension",
          *this);
  const auto has_size = [](int64_t size, int64_t actual) {
    return size == kDynamic || size == actual;
  };
  const auto is_within = [](int64_t bound, int64_t actual) {
    return bound == kDynamic || actual <= bound;
  };
  return std::ranges::equal(dims, shape.dims, has_size) &&
         (bounds.empty() || std::ranges::equal(bounds, shape.dims, is_within));
}

int64_t leaf_count(const Type& type) {
  if (type.kind != Type::Kind::Tuple && type.kind != Type::Kind::Future) return 1;
  int64_t count = 0;
  for (const Type* member : type.members) count += leaf_count(*member);
  return count;
}

void append_leaves(const Type& type, std::vector<const Type*>& leaves) {
  if (type.kind != Type::Kind::Tuple && type.kind != Type::Kind::Future) {
    leaves.push_back(&type);
    return;
  }
  for (const Type* member : type.members) append_leaves(*member, leaves);
}

std::string to_string(const Type& type) {
  switch (type.kind) {
    case Type::Kind::Scalar:
      return element_text(type);
    case Type::Kind::Tensor:
      return tensor_text(type, element_text(type));
    case Type::Kind::Token:
      return "!stablehlo.token";
    case Type::Kind::Tuple:
      return fmt::format("tuple<{}>", list_text(type.members));
    case Type::Kind::Future:
      return fmt::format("!stablehlo.future<{}>", list_text(type.members));
    case Type::Kind::Function:
      return fmt::format("({}) -> ({})", list_text(type.members), list_text(type.results));
    case Type::Kind::Opaque:
      break;
  }
  return type.spelling;
}

std::string float_literal(double value) {
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".n") == std::string::npos) {
    text.insert(std::min(text.find('e'), text.size()), ".0");
  }
  return text;
}

}  // namespace nybble::reader
