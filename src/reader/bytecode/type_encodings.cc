// How each dialect encodes its types: a code, and then fields.
#include <bit>

#include "reader/bytecode/tables.h"

namespace nybble::reader::bytecode {
namespace {

using enum ElementType;

struct Scalar {
  uint64_t code;
  ElementType type;
};

constexpr Scalar kVhloScalars[] = {
    {0, Bool},      {2, BF16},      {3, F16},         {4, F32},         {5, F64},
    {6, F8E4M3FN},  {7, F8E5M2},    {10, I4},         {11, I8},         {12, I16},
    {13, I32},      {14, I64},      {15, U4},         {16, U8},         {17, U16},
    {18, U32},      {19, U64},      {27, F8E4M3FNUZ}, {28, F8E5M2FNUZ}, {29, F8E4M3B11FNUZ},
    {31, I2},       {32, U2},       {35, F8E4M3},     {36, F8E3M4},     {37, F4E2M1FN},
    {38, F6E2M3FN}, {39, F6E3M2FN}, {40, F8E8M0FNU},  {43, F8E5M3FNU},
};

constexpr Scalar kBuiltinScalars[] = {
    {3, BF16},    {4, F16},       {5, F32},         {6, F64},         {22, F8E5M2},
    {23, F8E4M3}, {24, F8E4M3FN}, {25, F8E5M2FNUZ}, {26, F8E4M3FNUZ}, {27, F8E4M3B11FNUZ},
    {28, F8E3M4}, {29, F4E2M1FN}, {30, F6E2M3FN},   {31, F6E3M2FN},   {32, F8E8M0FNU},
};

Type read_tensor(Cursor& in, Tables& tables) {
  Dims dims = read_signed_list(in);
  return Type::tensor(*tables.type(in), std::move(dims));
}

Type read_bounded_tensor(Cursor& in, Tables& tables) {
  const Attribute* encoding = tables.attribute(in);
  Type type = read_tensor(in, tables);
  type.bounds = encoding->fields.integers("bounds");
  return type;
}

Type read_buffer(Cursor& in, Tables& tables) {
  Type type = read_tensor(in, tables);
  type.is_buffer = true;
  return type;
}

Type read_unranked(Cursor& in, Tables& tables) { return Type::tensor(*tables.type(in), {}); }

Type read_complex(Cursor& in, Tables& tables) { return Type::complex(*tables.type(in)); }

template <Type::Kind kKind>
Type read_group(Cursor& in, Tables& tables) {
  return Type::group(kKind, tables.types(in));
}

Type read_function(Cursor& in, Tables& tables) {
  std::vector<const Type*> inputs = tables.types(in);
  return Type::group(Type::Kind::Function, std::move(inputs), tables.types(in));
}

Type read_integer(Cursor& in, Tables& /*tables*/) {
  constexpr std::string_view kPrefixes[] = {"i", "si", "ui", "?i"};
  const uint64_t both = in.varint();
  return Type::named(fmt::format("{}{}", kPrefixes[both & 3], both >> 2));
}

template <bool kPerAxis>
Type read_quantized(Cursor& in, Tables& tables) {
  const bool is_signed = (in.varint() & 1) != 0;
  Type storage = *tables.type(in);
  const Type* expressed = tables.type(in);
  // The flag decides the sign: the storage type itself may be signless.
  if (is_integer(storage.element)) {
    storage.element = integer_type(bit_width(storage.element), is_signed);
  }
  Quantization quantization;
  if (kPerAxis) {
    quantization.axis = in.varint();
  } else {
    quantization.scales = {std::bit_cast<double>(in.signed_varint())};
    quantization.zero_points = {in.signed_varint()};
  }
  quantization.min = in.signed_varint();
  quantization.max = in.signed_varint();
  if (kPerAxis) {
    for (const int64_t bits : read_signed_list(in)) {
      quantization.scales.push_back(std::bit_cast<double>(bits));
    }
    quantization.zero_points = read_signed_list(in);
  }
  return Type::quantized(storage, *expressed, std::move(quantization));
}

struct Encoding {
  std::string_view dialect;
  uint64_t code;
  Type (*read)(Cursor& in, Tables& tables);
};

constexpr Encoding kEncodings[] = {
    {"vhlo", 1, read_complex},
    {"vhlo", 8, read_function},
    {"vhlo", 9, [](Cursor&, Tables&) { return Type::index(); }},
    {"vhlo", 20, read_tensor},
    {"vhlo", 21, read_bounded_tensor},
    {"vhlo", 22, [](Cursor&, Tables&) { return Type::token(); }},
    {"vhlo", 23, read_group<Type::Kind::Tuple>},
    {"vhlo", 24, read_quantized<false>},
    {"vhlo", 25, read_unranked},
    {"vhlo", 26, [](Cursor&, Tables&) { return Type::opaque("!shape.witness"); }},
    {"vhlo", 30, read_quantized<true>},
    {"vhlo", 33, [](Cursor&, Tables&) { return Type::opaque("none"); }},
    {"vhlo", 34, [](Cursor&, Tables&) { return Type::opaque("tf32"); }},
    {"vhlo", 41, read_buffer},
    {"vhlo", 42, read_group<Type::Kind::Future>},

    {"builtin", 0, read_integer},
    {"builtin", 1, [](Cursor&, Tables&) { return Type::index(); }},
    {"builtin", 2, read_function},
    {"builtin", 9, read_complex},
    {"builtin", 10, read_buffer},
    {"builtin", 12, [](Cursor&, Tables&) { return Type::opaque("none"); }},
    {"builtin", 13, read_tensor},
    {"builtin", 14, read_bounded_tensor},
    {"builtin", 15, read_group<Type::Kind::Tuple>},
    {"builtin", 18, read_unranked},
    {"builtin", 21, [](Cursor&, Tables&) { return Type::opaque("tf32"); }},

    {"stablehlo", 0, [](Cursor&, Tables&) { return Type::token(); }},
    {"stablehlo", 1, read_group<Type::Kind::Future>},
};

}  // namespace

Type decode_type(std::string_view dialect, Cursor in, Tables& tables) {
  const uint64_t code = in.varint();
  std::span<const Scalar> scalars;
  if (dialect == "vhlo") scalars = kVhloScalars;
  if (dialect == "builtin") scalars = kBuiltinScalars;
  for (const Scalar& scalar : scalars) {
    if (scalar.code == code) return Type::scalar(scalar.type);
  }
  for (const Encoding& encoding : kEncodings) {
    if (encoding.code == code && encoding.dialect == dialect) return encoding.read(in, tables);
  }
  unimplemented("type {} of the dialect {}, written by {}; Nybble knows StableHLO up to {}", code,
                dialect, tables.module().producer, kNewestVersion);
}

}  // namespace nybble::reader::bytecode
