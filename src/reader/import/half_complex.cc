#include "reader/import/half_complex.h"

#include <algorithm>

namespace nybble::reader {
namespace {

using ir::Op;
using ir::Value;
using enum ElementType;

bool any_half_complex(const std::vector<const Type*>& types) {
  return std::ranges::any_of(types, [](const Type* type) { return type->half_part.has_value(); });
}

// The real part is in the low bits.
Value unpack(ir::Builder& builder, Value bits, ElementType part) {
  const auto low_half = [&](Value x) {
    return builder.convert(builder.bitcast(builder.convert(x, U16), part), F32);
  };
  const Value real = low_half(bits);
  const Value high = builder.binary(Op::ShiftRightLogical, bits, builder.splat(bits.shape(), 16));
  return builder.binary(Op::Complex, real, low_half(high));
}

Value pack(ir::Builder& builder, Value z, ElementType part) {
  const auto bits_of = [&](Op which) {
    const Value rounded = builder.convert(builder.unary(which, z), part);
    return builder.convert(builder.bitcast(rounded, U16), U32);
  };
  const Value low = bits_of(Op::Real);
  const Value high = bits_of(Op::Imag);
  return builder.binary(Op::Or, low,
                        builder.binary(Op::ShiftLeft, high, builder.splat(high.shape(), 16)));
}

}  // namespace

void widen_half_complex(Site& site) {
  if (!any_half_complex(site.operand_types) && !any_half_complex(site.result_types)) return;
  for (size_t i = 0; i < site.operands.size(); ++i) {
    Value& x = site.operands[i];
    if (const auto part = site.operand_types[i]->half_part) x = unpack(site.builder, x, *part);
    if (is_narrow_float(x.type())) x = site.builder.convert(x, F32);
  }
}

void narrow_half_complex(const Site& site, ir::Values& results) {
  if (!any_half_complex(site.operand_types) && !any_half_complex(site.result_types)) return;
  for (size_t i = 0; i < std::min(results.size(), site.result_types.size()); ++i) {
    const Type& type = *site.result_types[i];
    Value& x = results[i];
    if (type.half_part) {
      require(is_complex(x.type()), "result {} is declared as {}, but is {}", i, type, x.shape());
      x = pack(site.builder, x, *type.half_part);
    } else if (x.type() == F32 && is_narrow_float(type.element)) {
      x = site.builder.convert(x, type.element);
    }
  }
}

}  // namespace nybble::reader
