#include "base/element_type.h"

#include <array>

#include "base/error.h"

namespace nybble {
namespace {

using T = ElementType;
using K = TypeKind;
using enum Specials;

// In the order of ElementType.
constexpr auto kTypes = std::to_array<ElementTypeInfo>({
    {T::Bool, "i1", "bool", 1, K::Bool, 8},
    {T::I1, "si1", "int1", 30, K::Signed, 1},
    {T::I2, "i2", "int2", 24, K::Signed, 2},
    {T::I4, "i4", "int4", 21, K::Signed, 4},
    {T::I8, "i8", "int8", 2, K::Signed, 8},
    {T::I16, "i16", "int16", 3, K::Signed, 16},
    {T::I32, "i32", "int32", 4, K::Signed, 32},
    {T::I64, "i64", "int64", 5, K::Signed, 64},
    {T::U1, "ui1", "uint1", 31, K::Unsigned, 1},
    {T::U2, "ui2", "uint2", 25, K::Unsigned, 2},
    {T::U4, "ui4", "uint4", 22, K::Unsigned, 4},
    {T::U8, "ui8", "uint8", 6, K::Unsigned, 8},
    {T::U16, "ui16", "uint16", 7, K::Unsigned, 16},
    {T::U32, "ui32", "uint32", 8, K::Unsigned, 32},
    {T::U64, "ui64", "uint64", 9, K::Unsigned, 64},
    {T::F4E2M1FN, "f4E2M1FN", "float4_e2m1fn", 29, K::Float, 4, {2, 1, 1, None}},
    {T::F6E2M3FN, "f6E2M3FN", "float6_e2m3fn", 32, K::Float, 6, {2, 3, 1, None}},
    {T::F6E3M2FN, "f6E3M2FN", "float6_e3m2fn", 33, K::Float, 6, {3, 2, 3, None}},
    {T::F8E3M4, "f8E3M4", "float8_e3m4", 27, K::Float, 8, {3, 4, 3, Ieee}},
    {T::F8E4M3, "f8E4M3", "float8_e4m3", 26, K::Float, 8, {4, 3, 7, Ieee}},
    {T::F8E4M3FN, "f8E4M3FN", "float8_e4m3fn", 17, K::Float, 8, {4, 3, 7, NanAllOnes}},
    {T::F8E4M3FNUZ, "f8E4M3FNUZ", "float8_e4m3fnuz", 20, K::Float, 8, {4, 3, 8, NanNegativeZero}},
    {T::F8E4M3B11FNUZ, "f8E4M3B11FNUZ", "float8_e4m3b11fnuz", 18, K::Float, 8,
     FloatFormat{4, 3, 11, NanNegativeZero}},
    {T::F8E5M2, "f8E5M2", "float8_e5m2", 16, K::Float, 8, {5, 2, 15, Ieee}},
    {T::F8E5M2FNUZ, "f8E5M2FNUZ", "float8_e5m2fnuz", 19, K::Float, 8, {5, 2, 16, NanNegativeZero}},
    {T::F8E5M3FNU, "f8E5M3FNU", "float8_e5m3fnu", 34, K::Float, 8, {5, 3, 15, NanAllOnes, false}},
    {T::F8E8M0FNU, "f8E8M0FNU", "float8_e8m0fnu", 28, K::Float, 8, {8, 0, 127, NanAllOnes, false}},
    {T::BF16, "bf16", "bfloat16", 13, K::Float, 16, {8, 7, 127, Ieee}},
    {T::F16, "f16", "float16", 10, K::Float, 16, {5, 10, 15, Ieee}},
    {T::F32, "f32", "float32", 11, K::Float, 32, {8, 23, 127, Ieee}},
    {T::F64, "f64", "float64", 12, K::Float, 64, {11, 52, 1023, Ieee}},
    {T::C64, "complex<f32>", "complex64", 14, K::Complex, 64},
    {T::C128, "complex<f64>", "complex128", 15, K::Complex, 128},
    {T::Token, "token", "token", 23, K::Token, 8},
});

static_assert([] {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (static_cast<size_t>(kTypes[i].type) != i) return false;
  }
  return true;
}());

template <class Predicate>
std::optional<ElementType> find_type(const Predicate& matches) {
  for (const ElementTypeInfo& row : kTypes) {
    if (matches(row)) return row.type;
  }
  return std::nullopt;
}

}  // namespace

std::span<const ElementTypeInfo> element_types() { return kTypes; }

const ElementTypeInfo& info(ElementType type) { return kTypes[static_cast<size_t>(type)]; }

std::string to_string(ElementType type) { return std::string(info(type).name); }

std::optional<ElementType> element_type_named(std::string_view mlir_name) {
  return find_type([&](const ElementTypeInfo& row) { return row.name == mlir_name; });
}

std::optional<ElementType> element_type_from_pjrt(int code) {
  return find_type([&](const ElementTypeInfo& row) { return row.pjrt_code == code; });
}

ElementType integer_type(int bits, bool is_signed) {
  const TypeKind kind = is_signed ? K::Signed : K::Unsigned;
  const auto type =
      find_type([&](const ElementTypeInfo& row) { return row.kind == kind && row.bits == bits; });
  require(type.has_value(), "there is no integer type of {} bits", bits);
  return *type;
}

ElementType real_type(ElementType type) {
  if (!is_complex(type)) return type;
  return type == T::C64 ? T::F32 : T::F64;
}

ElementType complex_type(ElementType part) {
  require(part == T::F32 || part == T::F64, "complex numbers have f32 or f64 parts, not {}", part);
  return part == T::F32 ? T::C64 : T::C128;
}

}  // namespace nybble
