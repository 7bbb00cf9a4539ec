#include "kernel/lowering/conversion.h"

#include "base/arithmetic.h"
#include "base/scalar.h"
#include "kernel/lowering/float_bits.h"
#include "kernel/lowering/narrow_float.h"

namespace nybble::kernel {
namespace {

using T = ElementType;

Reg convert_as(Reg x, Type type, bool is_unsigned) {
  if (x.type() == type) return x;
  return is_unsigned ? convert_unsigned(x, type) : convert(x, type);
}

// Whether every value of one integer type is a value of the other.
bool fits(ElementType from, ElementType to) {
  if (is_signed(from) == is_signed(to)) return bit_width(from) <= bit_width(to);
  return is_unsigned(from) && bit_width(from) < bit_width(to);
}

Reg integer_to_integer(Reg x, ElementType from, ElementType to) {
  const Reg resized = convert_as(x, register_type(to), is_unsigned(from) && bit_width(to) == 64);
  return fits(from, to) ? resized : wrap_integer(resized, to);
}

// A float that rounds to any narrow format as the integer would: bits that do not fit are
// gathered into one that does.
Reg to_sticky_float(Reg x, ElementType from) {
  const Type type = x.type() == Type::I64 ? Type::F64 : Type::F32;
  const Reg nearest = convert_as(x, type, needs_unsigned(from));
  const int precision = mantissa_bits(nearest) + 1;
  if (bit_width(from) <= precision) return nearest;
  const uint64_t excess = low_mask(bit_width(from) - precision);
  const Reg sticky = (x | ((x & excess) + excess)) & ~excess;
  return select(abs(nearest) < two_to(precision), nearest,
                convert_as(sticky, type, needs_unsigned(from)));
}

Reg integer_to_float(Reg x, ElementType from, ElementType to) {
  if (!is_narrow_float(to)) return convert_as(x, register_type(to), needs_unsigned(from));
  // A bf16 holds every byte, and the formats of less range overflow before an F32 rounds.
  if (to == T::BF16 && bit_width(from) <= 8) return convert(x, Type::F32);
  if (info(to).format.exponent_bits < 8) {
    return round_float(convert_as(x, Type::F32, needs_unsigned(from)), to);
  }
  return round_float(to_sticky_float(x, from), to);
}

Reg float_to_integer(Reg x, ElementType to) {
  const int value_bits = bit_width(to) - (is_signed(to) ? 1 : 0);
  const double past_highest = two_to(value_bits);
  // This also turns a NaN into the lowest value.
  const Reg raised = max(x, is_signed(to) ? -past_highest : 0);
  const auto truncate = [&](Reg y) { return convert_as(y, register_type(to), needs_unsigned(to)); };
  const Reg result = value_bits <= mantissa_bits(x)
                         ? truncate(min(raised, past_highest - 1))
                         : select(x >= past_highest, highest_bits(to), truncate(raised));
  return is_signed(to) ? select(is_nan(x), 0, result) : result;
}

Reg bool_to(Reg x, ElementType to) {
  const auto number = [&](double value) {
    return from_storage(x.builder->constant_bits(storage_type(to), encode_number(value, to)), to);
  };
  return select(x, number(1), number(0));
}

}  // namespace

Type register_type(ElementType type) {
  if (type == T::Bool) return Type::Mask;
  return type == T::BF16 ? Type::F32 : storage_type(type);
}

Type storage_type(ElementType type) {
  if (type == T::F32) return Type::F32;
  if (type == T::F64) return Type::F64;
  return bit_width(type) == 64 ? Type::I64 : Type::I32;
}

Reg from_storage(Reg stored, ElementType type) {
  if (type == T::Bool) return stored != 0;
  if (type == T::BF16) return as_float(stored << 16);
  return is_signed(type) ? wrap_integer(stored, type) : stored;
}

Reg to_storage(Reg value, ElementType type) {
  if (type == T::Bool) return convert(value, Type::I32);
  return type == T::BF16 ? shr_unsigned(as_integer(value), 16) : value;
}

Reg widen_float(Reg x, ElementType type) {
  return is_float(x.type()) ? x : decode_narrow(x, info(type).format);
}

Reg round_float(Reg x, ElementType type) {
  if (!is_narrow_float(type)) return convert_as(x, register_type(type), false);
  if (type != T::BF16 || is_f64(x)) return from_storage(encode_narrow(x, info(type).format), type);
  return select(is_nan(x), kNan, as_float(round_bits(as_integer(x), 16)));
}

Reg wrap_integer(Reg x, ElementType type) {
  const int spare = bit_width(x.type()) - bit_width(type);
  return is_signed(type) && spare > 0 ? shr_signed(x << spare, spare) : zero_extend(x, type);
}

Reg zero_extend(Reg x, ElementType type) {
  return bit_width(type) < bit_width(x.type()) ? x & low_mask(bit_width(type)) : x;
}

Reg convert_element(Reg x, ElementType from, ElementType to) {
  if (from == to) return x;
  if (from == T::Bool) return bool_to(x, to);
  if (is_integer(from)) {
    if (to == T::Bool) return x != 0;
    return is_integer(to) ? integer_to_integer(x, from, to) : integer_to_float(x, from, to);
  }
  const Reg value = widen_float(x, from);
  if (to == T::Bool) return value != 0;
  if (is_integer(to)) return float_to_integer(value, to);
  // A bf16 holds every float of 8 bits or fewer.
  return to == T::BF16 && bit_width(from) <= 8 ? value : round_float(value, to);
}

}  // namespace nybble::kernel
