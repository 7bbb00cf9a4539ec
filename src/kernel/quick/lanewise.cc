// Arithmetic in AVX2, a slice at a time. Lanes past the last hold anything.
#include <algorithm>

#include "kernel/quick/site.h"

namespace nybble::kernel::quick {
namespace {

using enum Vex::Prefix;
using enum Vex::Map;
using enum Type;

constexpr Vex kCopy{None, M0F, 0x28};
constexpr Vex kXor{None, M0F, 0x57};
constexpr Vex kEqual32{P66, M0F, 0x76};
constexpr Vex kSignExtend{P66, M0F38, 0x25};

// An instruction of two sources, or of one.
struct Form {
  Prim prim;
  Type type;  // Of the operands. Masks count as I32.
  Vex vex;
  std::optional<int> immediate;
  bool swaps = false;
  bool inverts = false;
};

// clang-format off
// The forms for F64 follow from those for F32.
constexpr Form kForms[] = {
    {Prim::Add, F32, {None, M0F, 0x58}},          {Prim::Sub, F32, {None, M0F, 0x5c}},
    {Prim::Mul, F32, {None, M0F, 0x59}},          {Prim::Div, F32, {None, M0F, 0x5e}},
    {Prim::Min, F32, {None, M0F, 0x5d}},          {Prim::Max, F32, {None, M0F, 0x5f}},
    {Prim::Sqrt, F32, {None, M0F, 0x51}},
    {Prim::RoundEven, F32, {P66, M0F3A, 0x08}, 8}, {Prim::Floor, F32, {P66, M0F3A, 0x08}, 9},
    {Prim::Ceil, F32, {P66, M0F3A, 0x08}, 10},    {Prim::Trunc, F32, {P66, M0F3A, 0x08}, 11},
    {Prim::Equal, F32, {None, M0F, 0xc2}, 0},     {Prim::NotEqual, F32, {None, M0F, 0xc2}, 4},
    {Prim::Less, F32, {None, M0F, 0xc2}, 1},      {Prim::LessEqual, F32, {None, M0F, 0xc2}, 2},

    {Prim::Add, I32, {P66, M0F, 0xfe}},           {Prim::Add, I64, {P66, M0F, 0xd4}},
    {Prim::Sub, I32, {P66, M0F, 0xfa}},           {Prim::Sub, I64, {P66, M0F, 0xfb}},
    {Prim::And, I32, {P66, M0F, 0xdb}},           {Prim::And, I64, {P66, M0F, 0xdb}},
    {Prim::Or, I32, {P66, M0F, 0xeb}},            {Prim::Or, I64, {P66, M0F, 0xeb}},
    {Prim::Xor, I32, {P66, M0F, 0xef}},           {Prim::Xor, I64, {P66, M0F, 0xef}},
    {Prim::Shl, I32, {P66, M0F38, 0x47}},         {Prim::Shl, I64, {P66, M0F38, 0x47, true}},
    {Prim::ShrUnsigned, I32, {P66, M0F38, 0x45}}, {Prim::ShrUnsigned, I64, {P66, M0F38, 0x45, true}},
    {Prim::ShrSigned, I32, {P66, M0F38, 0x46}},   {Prim::Mul, I32, {P66, M0F38, 0x40}},
    {Prim::Min, I32, {P66, M0F38, 0x39}},         {Prim::Max, I32, {P66, M0F38, 0x3d}},
    {Prim::Equal, I32, kEqual32},                 {Prim::Equal, I64, {P66, M0F38, 0x29}},
    {Prim::NotEqual, I32, kEqual32, {}, false, true},
    {Prim::NotEqual, I64, {P66, M0F38, 0x29}, {}, false, true},
    {Prim::Less, I32, {P66, M0F, 0x66}, {}, true},
    {Prim::Less, I64, {P66, M0F38, 0x37}, {}, true},
    {Prim::LessEqual, I32, {P66, M0F, 0x66}, {}, false, true},
    {Prim::LessEqual, I64, {P66, M0F38, 0x37}, {}, false, true},
    {Prim::LessUnsigned, I32, {P66, M0F38, 0x3f}, {}, false, true},  // The larger is not a.
};

struct Conversion {
  Prim prim;
  Type from;
  Type to;
  Vex vex;
};

constexpr Conversion kConversions[] = {
    {Prim::Convert, I32, F32, {None, M0F, 0x5b}}, {Prim::Convert, F32, I32, {PF3, M0F, 0x5b}},
    {Prim::Convert, F32, F64, {None, M0F, 0x5a}}, {Prim::Convert, F64, F32, {P66, M0F, 0x5a}},
    {Prim::Convert, I32, F64, {PF3, M0F, 0xe6}},  {Prim::Convert, F64, I32, {P66, M0F, 0xe6}},
    {Prim::Convert, I32, I64, kSignExtend},       {Prim::Convert, I64, I32, kCopy},
    {Prim::Convert, Mask, I32, {P66, M0F38, 0x1e}},  // Its absolute value.
    {Prim::ConvertUnsigned, I32, I64, {P66, M0F38, 0x35}}, {Prim::ConvertUnsigned, I64, I32, kCopy},
};
// clang-format on

std::optional<Form> form_of(Prim prim, Type type) {
  const Type listed = type == F64 ? F32 : type == Mask ? I32 : type;
  const Form* found = std::ranges::find_if(
      kForms, [&](const Form& form) { return form.prim == prim && form.type == listed; });
  if (found == std::end(kForms)) return std::nullopt;
  Form form = *found;
  if (type == F64 && std::exchange(form.vex.prefix, P66) == P66) ++form.vex.opcode;
  return form;
}

// Calls `emit` to compute each slice into a register. The operands' lanes are as wide as its own.
void each_slice(const Site& site, FunctionRef<void(int to, int slice)> emit) {
  for (int slice = 0; slice < site.slices(); ++slice) {
    emit(site.values.fresh(site.id, slice), slice);
    for (const int operand : site.operands) {
      if (operand != kNone && lane_bytes(site.code[operand].type) == lane_bytes(site.type))
        site.values.done_with(operand, slice);
    }
  }
}

// The same for 64-bit operands and a 32-bit result. `emit` leaves that in the low 128 bits or, if
// it is `spread`, in the low half of each lane.
void each_wide_slice(const Site& site, bool spread, FunctionRef<void(int to, int slice)> emit) {
  int result = 0;
  for (int slice = 0; slice < slices_of(site.operand(0)); ++slice) {
    const bool is_low = slice % 2 == 0;
    if (is_low) result = site.values.fresh(site.id, slice / 2);
    const int to = is_low ? result : kSpare;
    emit(to, slice);
    if (spread) {
      site.out.vector({P66, M0F, 0x70}, to, 0, {to}, 0x08);          // vpshufd
      site.out.vector({P66, M0F3A, 0x00, true}, to, 0, {to}, 0x08);  // vpermq
    }
    if (!is_low) site.out.vector({P66, M0F3A, 0x18}, result, result, {to}, 1);  // vinsertf128
  }
}

bool emit_form(const Site& site, const Form& form) {
  const auto emit = [&](int to, int slice) {
    const auto [a, b, unused] = site.operands;
    const int first = b == kNone ? 0 : site.values.in_register(form.swaps ? b : a, slice);
    const Operand second = site.values.anywhere(b == kNone || form.swaps ? a : b, slice);
    site.out.vector(form.vex, to, first, second, form.immediate);
    if (site.prim == Prim::LessUnsigned) site.out.vector(kEqual32, to, to, {first});
    if (!form.inverts) return;
    site.out.vector(kEqual32, kOtherSpare, kOtherSpare, {kOtherSpare});
    site.out.vector(kXor, to, to, {kOtherSpare});
  };
  const bool narrows = lane_bytes(site.operand(0).type) > lane_bytes(site.type);
  narrows ? each_wide_slice(site, true, emit) : each_slice(site, emit);
  return true;
}

bool emit_conversion(const Site& site) {
  const Type from = site.operand(0).type;
  const Conversion* found = std::ranges::find_if(kConversions, [&](const Conversion& each) {
    return each.prim == site.prim && each.from == from && each.to == site.type;
  });
  if (found == std::end(kConversions)) return false;
  const bool widens = lane_bytes(from) < lane_bytes(site.type);
  const auto emit = [&](int to, int slice) {
    const Operand source =
        widens ? site.half_of(0, slice) : Operand{site.values.in_register(site.operands[0], slice)};
    site.out.vector(found->vex, to, 0, source);
  };
  lane_bytes(from) > lane_bytes(site.type) ? each_wide_slice(site, from == I64, emit)
                                           : each_slice(site, emit);
  return true;
}

void emit_any(const Site& site) {
  const int lanes = site.operand(0).lanes;
  site.out.integer(0x33, false, Rax, {Rax});  // xor
  for (int slice = 0; slice < slices_of(site.operand(0)); ++slice) {
    const int mask = site.values.in_register(site.operands[0], slice);
    site.out.vector({None, M0F, 0x50}, Rcx, 0, {mask});  // vmovmskps
    site.out.integer(0x81, false, 4, {Rcx});             // and
    site.out.number((1 << std::min(lanes - 8 * slice, 8)) - 1, 4);
    site.out.integer(0x0b, false, Rax, {Rcx});  // or
  }
  site.out.integer(0xf7, false, 3, {Rax});    // neg
  site.out.integer(0x1b, false, Rax, {Rax});  // sbb
  site.out.store(site.values.home(site.id), Rax, false);
}

}  // namespace

Operand Site::half_of(int position, int wide_slice) const {
  const int whole = values.in_register(operands[position], wide_slice / 2);
  if (wide_slice % 2 == 0) return {whole};
  out.vector({P66, M0F3A, 0x19}, whole, 0, {kOtherSpare}, 1);  // vextractf128
  return {kOtherSpare};
}

int Site::mask_for(int position, int slice) const {
  if (!is_64()) return values.in_register(operands[position], slice);
  out.vector(kSignExtend, kOtherSpare, 0, half_of(position, slice));
  return kOtherSpare;
}

bool emit_lanewise(const Site& site) {
  if (site.prim < Prim::Add || site.prim > Prim::Bitcast) return false;
  Values& values = site.values;
  const std::array<int32_t, 3>& of = site.operands;
  switch (site.prim) {
    case Prim::Convert:
    case Prim::ConvertUnsigned:
      return emit_conversion(site);
    case Prim::Any:
      emit_any(site);
      return true;
    case Prim::Bitcast:
      each_slice(site, [&](int to, int slice) {
        site.out.vector({None, M0F, 0x10}, to, 0, values.anywhere(of[0], slice));
      });
      return true;
    case Prim::Fma:
      each_slice(site, [&](int to, int slice) {
        site.out.vector({None, M0F, 0x10}, to, 0, values.anywhere(of[2], slice));
        const int first = values.in_register(of[0], slice);
        site.out.vector({P66, M0F38, 0xb8, site.is_64()}, to, first, values.anywhere(of[1], slice));
      });
      return true;
    case Prim::Select:
      each_slice(site, [&](int to, int slice) {
        const int mask = site.mask_for(0, slice);
        const int otherwise = values.in_register(of[2], slice);
        site.out.vector({P66, M0F3A, 0x4a}, to, otherwise, values.anywhere(of[1], slice),
                        mask << 4);
      });
      return true;
    default:
      const std::optional<Form> form = form_of(site.prim, site.operand(0).type);
      return form && emit_form(site, *form);
  }
}

}  // namespace nybble::kernel::quick
