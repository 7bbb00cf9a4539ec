// The attribute parser's attributes.
#include <algorithm>
#include <unordered_set>

#include "base/arithmetic.h"
#include "reader/bytecode/bytecode.h"
#include "reader/text/attribute_parser.h"
#include "reader/text/literals.h"
#include "reader/text/shardy.h"

namespace nybble::reader::text {
namespace {

using Kind = Attribute::Kind;

bool starts_type(std::string_view word) {
  constexpr std::string_view kOthers[] = {"complex", "memref", "none", "tensor", "tf32", "tuple"};
  return std::ranges::count(kOthers, word) > 0 || Type::named(word).kind == Type::Kind::Scalar;
}

// One bracket of convolution dimension numbers: two axes that letters name, and the spatial ones.
struct ConvolutionSide {
  std::string_view before;
  std::string_view letters[2];
  std::string_view names[3];
};

constexpr ConvolutionSide kConvolutionSides[] = {
    {"",
     {"b", "f"},
     {"input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"}},
    {"x",
     {"i", "o"},
     {"kernel_input_feature_dimension", "kernel_output_feature_dimension",
      "kernel_spatial_dimensions"}},
    {"->",
     {"b", "f"},
     {"output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"}},
};

}  // namespace

AttributeParser::Nested::Nested(AttributeParser& parser) : depth_(parser.depth_) {
  if (depth_ >= kMaxDepth) {
    parser.in_.fail(fmt::format("types and attributes nest more than {} deep", kMaxDepth));
  }
  ++depth_;
}

const Attribute* AttributeParser::attribute() {
  const Nested nested(*this);
  const char next = in_.peek();
  if (is_digit(next) || next == '-') return number(true);
  switch (next) {
    case '"':
      return module_.text(Kind::String, name());
    case '@':
      return module_.text(Kind::Symbol, symbol());
    case '#':
      return dialect_attribute();
    case '{':
      return module_.dictionary(entries("{", "}"));
    case '<':
      return module_.structure("stablehlo.struct", entries("<", ">"));
    case '[': {
      std::vector<const Attribute*> items;
      in_.list("[", "]", [&] { items.push_back(attribute()); });
      return module_.array(std::move(items));
    }
    case '?':
      in_.expect("?");
      return module_.integer(kDynamic);
    case '(':
    case '!':
      if (const Attribute* part = ShardyParser(in_, *this, module_).optional_sub_axis())
        return part;
      return module_.type_attribute(type());
    default:
      return keyword_attribute();
  }
}

const Attribute* AttributeParser::bare_attribute() {
  return is_digit(in_.peek()) || in_.peek() == '-' ? number(false) : attribute();
}

const Attribute* AttributeParser::number(bool may_have_type) {
  const size_t start = in_.position();
  const std::string_view text = in_.number();
  const bool is_real = text.find('x') == std::string_view::npos &&
                       text.find_first_of(".eE") != std::string_view::npos;
  const Type* declared =
      may_have_type && in_.accept(":")
          ? type()
          : module_.add(Type::scalar(is_real ? ElementType::F64 : ElementType::I64));
  if (declared->kind != Type::Kind::Scalar) return module_.number(0, declared);
  const size_t end = in_.position();
  in_.seek(start);
  const uint64_t bits = parse_literal(in_, real_type(declared->element));
  in_.seek(end);
  return module_.number(bits, declared);
}

const Attribute* AttributeParser::keyword_attribute() {
  const std::string_view word = in_.peek_identifier();
  if (word.empty()) in_.expected("an attribute");
  if (starts_type(word)) return module_.type_attribute(type());
  in_.identifier();
  if (word == "true" || word == "false") return module_.boolean(word == "true");
  if (word == "unit") return module_.add(Attribute{});
  if (word == "dense") return dense();
  if (word == "array") return dense_array();
  if (word == "dense_resource") {
    in_.expect("<");
    const auto data = resources_.find(name());
    in_.expect(">");
    in_.expect(":");
    const Type* declared = type();
    if (data != resources_.end()) return module_.elements(declared, data->second);
    return module_.add({.kind = Kind::Unreadable,
                        .type = declared,
                        .text = "the data of a constant were left out of the file"});
  }
  if (word != "loc" && in_.adjacent() != '<') return module_.text(Kind::Keyword, word);
  in_.skip_brackets();
  if (in_.accept(":")) type();
  return module_.unreadable(fmt::format("{} attributes are not supported", word));
}

// The type comes after the elements, so they are passed over first and read second.
const Attribute* AttributeParser::dense() {
  const size_t start = in_.position();
  in_.skip_brackets();
  in_.expect(":");
  const Type* declared = type();
  if (declared->kind != Type::Kind::Tensor) return module_.elements(declared, {});
  const size_t end = in_.position();
  in_.seek(start);
  in_.expect("<");
  const std::string_view data = module_.keep(parse_dense_data(in_, *declared));
  in_.expect(">");
  in_.seek(end);
  return module_.elements(declared, data);
}

const Attribute* AttributeParser::dense_array() {
  in_.expect("<");
  const Type* element = type();
  if (element->kind != Type::Kind::Scalar || is_complex(element->element)) {
    in_.fail("an array holds integers or floats");
  }
  std::string data;
  int64_t count = 0;
  in_.list(in_.sees(":") ? ":" : "", ">", [&] {
    const uint64_t bits = parse_literal(in_, element->element);
    data.append(reinterpret_cast<const char*>(&bits), ceil_div(bit_width(element->element), 8));
    ++count;
  });
  return module_.elements(module_.add(Type::tensor(*element, Dims{count})),
                          module_.keep(std::move(data)));
}

const Attribute* AttributeParser::dialect_attribute() {
  const size_t start = in_.position();
  in_.expect("#");
  const std::string_view name = in_.identifier();
  if (in_.adjacent() != '<') {
    if (const auto alias = attribute_aliases_.find(name); alias != attribute_aliases_.end()) {
      return alias->second;
    }
    if (name.find('.') == std::string_view::npos) {
      in_.fail_at(start, fmt::format("#{} is not defined", name));
    }
  } else if (const Attribute* known = dialect_body(name)) {
    return known;
  }
  optional_body();
  if (in_.accept(":")) type();
  return module_.unreadable(fmt::format("the attribute #{} is unknown", name));
}

// Null, with nothing read, for an attribute that we do not know.
const Attribute* AttributeParser::dialect_body(std::string_view name) {
  const std::string_view dialect = name.substr(0, name.find('.'));
  const std::string_view mnemonic = name.substr(std::min(dialect.size() + 1, name.size()));
  const size_t start = in_.position();
  in_.expect("<");
  const bool has_fields =
      in_.sees(">") || (!in_.peek_identifier().empty() && (in_.identifier(), in_.sees("=")));
  in_.seek(start);
  const auto structure = [&](std::string_view open) {
    Dictionary fields = entries(open, ">");
    const bool is_hlo = dialect == "stablehlo" || dialect == "mhlo";
    for (const NamedAttribute& field : fields.entries) {
      if (is_hlo && bytecode::lacks_field(mnemonic, field.name)) {
        in_.fail_at(start, fmt::format("#{} has no field {}", name, field.name));
      }
    }
    return module_.structure(name, std::move(fields));
  };
  if (has_fields) return structure("<");
  if (dialect == "sdy") return ShardyParser(in_, *this, module_).attribute(mnemonic);
  if (name == "complex.number") {
    in_.expect("<");
    in_.expect(":");
    type();
    Dictionary parts;
    parts.add("real", number(false));
    in_.expect(",");
    parts.add("imag", number(false));
    in_.expect(">");
    if (in_.accept(":")) type();
    return module_.structure(name, std::move(parts));
  }
  if (dialect != "stablehlo" && dialect != "mhlo" && dialect != "chlo") return nullptr;
  if (mnemonic == "bounds") {
    std::vector<const Attribute*> bounds;
    in_.list("<", ">", [&] { bounds.push_back(attribute()); });
    return module_.structure(name, {{{"bounds", module_.array(std::move(bounds))}}});
  }
  in_.expect("<");
  if (mnemonic == "conv" && in_.accept_word("raw")) return structure("");
  // An enum is #stablehlo<precision HIGH> or #stablehlo.result_accuracy_mode<HIGHEST>.
  if (mnemonic.empty()) in_.identifier();
  const Attribute* value = mnemonic == "conv" ? convolution_dimensions() : attribute();
  in_.expect(">");
  return value;
}

const Attribute* AttributeParser::convolution_dimensions() {
  Dictionary fields;
  for (const ConvolutionSide& side : kConvolutionSides) {
    in_.expect(side.before);
    const size_t start = in_.position();
    Dims lettered(2, -1);
    std::vector<std::pair<int64_t, int64_t>> numbered;
    int64_t axis = 0;
    in_.list("[", "]", [&] {
      if (in_.accept_word(side.letters[0])) {
        lettered[0] = axis;
      } else if (in_.accept_word(side.letters[1])) {
        lettered[1] = axis;
      } else {
        numbered.emplace_back(in_.dimension(), axis);
      }
      ++axis;
    });
    std::ranges::sort(numbered);
    Dims spatial;
    for (const auto& [number, place] : numbered) {
      if (number == std::ssize(spatial)) spatial.push_back(place);
    }
    if (std::ranges::min(lettered) < 0 || std::ssize(spatial) + 2 != axis) {
      in_.fail_at(start, fmt::format("expected {}, {} and numbers from 0, each once",
                                     side.letters[0], side.letters[1]));
    }
    fields.add(side.names[0], module_.integer(lettered[0]));
    fields.add(side.names[1], module_.integer(lettered[1]));
    fields.add(side.names[2], module_.integers(spatial));
  }
  return module_.structure("stablehlo.conv", std::move(fields));
}

Dictionary AttributeParser::entries(std::string_view open, std::string_view close) {
  Dictionary fields;
  std::unordered_set<std::string_view> keys;
  in_.list(open, close, [&] {
    const size_t start = in_.position();
    const std::string_view key = name();
    if (!keys.insert(key).second) in_.fail_at(start, fmt::format("{} is given twice", key));
    fields.add(key, in_.accept("=") ? attribute() : module_.add(Attribute{}));
  });
  return fields;
}

std::string_view AttributeParser::name() {
  return in_.peek() == '"' ? module_.keep(in_.string_literal()) : in_.identifier();
}

std::string_view AttributeParser::symbol() {
  in_.expect("@");
  const std::string_view root = in_.peek() == '"' ? name() : in_.suffix_name();
  while (in_.accept("::@")) name();
  return root;
}

void AttributeParser::skip_location() {
  if (in_.accept_word("loc")) in_.skip_brackets();
}

void AttributeParser::alias_definition() {
  const bool is_type = in_.accept("!");
  if (!is_type) in_.expect("#");
  const std::string_view alias = in_.identifier();
  in_.expect("=");
  if (is_type) {
    const Type* value = type();
    type_aliases_[alias] = value;
  } else {
    const Attribute* value = attribute();
    attribute_aliases_[alias] = value;
  }
}

void AttributeParser::resources() {
  in_.list("{-#", "#-}", [&] { resource_group(); });
}

void AttributeParser::resource_group() {
  constexpr size_t kAlignmentBytes = 4;
  const Nested nested(*this);
  const std::string_view key = name();
  in_.expect(":");
  if (in_.peek() == '{') {
    in_.list("{", "}", [&] { resource_group(); });
  } else if (in_.sees("\"0x")) {
    const std::string_view data = module_.keep(parse_hex_string(in_));
    resources_[key] = data.substr(std::min(kAlignmentBytes, data.size()));
  } else {
    attribute();
  }
}

}  // namespace nybble::reader::text
