#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/format.h"

namespace nybble {

// clang-format off
enum class ElementType : uint8_t {
  Bool,
  I1, I2, I4, I8, I16, I32, I64,
  U1, U2, U4, U8, U16, U32, U64,
  F4E2M1FN, F6E2M3FN, F6E3M2FN,
  F8E3M4, F8E4M3, F8E4M3FN, F8E4M3FNUZ, F8E4M3B11FNUZ, F8E5M2, F8E5M2FNUZ, F8E5M3FNU, F8E8M0FNU,
  BF16, F16, F32, F64,
  C64, C128,
  Token,
};
// clang-format on

enum class TypeKind : uint8_t { Bool, Signed, Unsigned, Float, Complex, Token };

// Which codes of a float format are not finite numbers.
enum class Specials : uint8_t {
  Ieee,             // The top exponent holds infinities and NaNs.
  NanAllOnes,       // No infinity. NaN has every exponent and mantissa bit set.
  NanNegativeZero,  // No infinity and no -0, whose code is the one NaN.
  None,
};

struct FloatFormat {
  int exponent_bits = 0;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::None;
  bool has_sign = true;

  // E8M0 holds only powers of two: no zero, and no subnormals.
  bool has_zero() const { return mantissa_bits > 0; }
};

struct ElementTypeInfo {
  ElementType type;
  std::string_view name;  // As MLIR spells it.
  std::string_view numpy_name;
  int pjrt_code;
  TypeKind kind;
  int bits;  // In memory. A bool takes a byte that holds 0 or 1.
  FloatFormat format;
};

std::span<const ElementTypeInfo> element_types();
const ElementTypeInfo& info(ElementType type);
std::string to_string(ElementType type);

std::optional<ElementType> element_type_named(std::string_view mlir_name);
std::optional<ElementType> element_type_from_pjrt(int code);
// The integer type of that width, which must exist.
ElementType integer_type(int bits, bool is_signed);

inline int bit_width(ElementType type) { return info(type).bits; }
inline bool is_signed(ElementType type) { return info(type).kind == TypeKind::Signed; }
inline bool is_unsigned(ElementType type) { return info(type).kind == TypeKind::Unsigned; }
inline bool is_integer(ElementType type) { return is_signed(type) || is_unsigned(type); }
inline bool is_float(ElementType type) { return info(type).kind == TypeKind::Float; }
inline bool is_complex(ElementType type) { return info(type).kind == TypeKind::Complex; }
inline bool is_packed(ElementType type) { return bit_width(type) < 8; }
inline bool is_narrow_float(ElementType type) { return is_float(type) && bit_width(type) < 32; }

// The type of a complex number's parts; any other type is its own.
ElementType real_type(ElementType type);
ElementType complex_type(ElementType part);

}  // namespace nybble

template <>
struct fmt::formatter<nybble::ElementType> : nybble::FormatWithToString<nybble::ElementType> {};
