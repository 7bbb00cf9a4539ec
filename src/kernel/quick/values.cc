#include "kernel/quick/values.h"

#include <algorithm>

namespace nybble::kernel::quick {
namespace {

Vex move_of(const Instruction& value, uint8_t opcode) {
  if (value.lanes > 1) return {Vex::None, Vex::M0F, opcode};
  return Vex{lane_bytes(value.type) == 8 ? Vex::PF2 : Vex::PF3, Vex::M0F, opcode}.narrow();
}

}  // namespace

Values::Values(const Code& code, const Steps& steps, Assembler& assembler)
    : code_(code), places_(steps.places), assembler_(assembler), last_use_(code.size()) {
  for (int id = 0; id < code.size(); ++id) {
    last_use_[id] = id;
    for (const int operand : code[id].operands) {
      if (operand != kNone) last_use_[operand] = id;
    }
  }
}

void Values::load(int to, int id, Operand from) {
  assembler_.vector(move_of(code_[id], 0x10), to, 0, from);
}

void Values::store(Operand to, int id, int from) {
  assembler_.vector(move_of(code_[id], 0x11), from, 0, to);
}

bool Values::is_uniform(int id) const {
  return code_[id].prim == Prim::Splat || code_[id].prim == Prim::Constant;
}

int Values::find(int id, int slice) {
  for (int reg = 0; reg < held_.size(); ++reg) {
    if (held_[reg].id != id || (held_[reg].slice != slice && !is_uniform(id))) continue;
    held_[reg].last_touch = ++touches_;
    return reg;
  }
  return kNone;
}

void Values::write_back(int reg) {
  Held& held = held_[reg];
  if (std::exchange(held.is_stored, true) || last_use_[held.id] < now_) return;
  const int count = is_uniform(held.id) ? slices_of(code_[held.id]) : 1;
  for (int i = 0; i < count; ++i)
    store(home(held.id, int64_t{kSliceBytes} * (held.slice + i)), held.id, reg);
}

int Values::take(int id, int slice, bool is_stored) {
  const auto worth = [&](const Held& held) {
    return held.id == kNone || last_use_[held.id] < now_ ? 0 : held.last_touch;
  };
  const auto reg = static_cast<int>(std::ranges::min_element(held_, {}, worth) - held_.begin());
  write_back(reg);
  held_[reg] = {id, slice, is_stored, ++touches_};
  return reg;
}

Operand Values::stored(int id) {
  for (int reg = 0; reg < held_.size(); ++reg) {
    if (held_[reg].id == id) write_back(reg);
  }
  return home(id);
}

int Values::in_register(int id, int slice) {
  if (const int reg = find(id, slice); reg != kNone) return reg;
  if (is_uniform(id)) slice = 0;
  const int reg = take(id, slice, true);
  load(reg, id, home(id, int64_t{kSliceBytes} * slice));
  return reg;
}

Operand Values::anywhere(int id, int slice) {
  // A load that is wider than the store before it would have to wait.
  if (find(id, slice) != kNone || code_[id].lanes == 1) return {in_register(id, slice)};
  return home(id, is_uniform(id) ? 0 : kSliceBytes * slice);
}

int Values::fresh(int id, int slice) { return take(id, slice, false); }

void Values::done_with(int id, int slice) {
  if (id == kNone || last_use_[id] > now_ || is_uniform(id)) return;
  if (const int reg = find(id, slice); reg != kNone) held_[reg] = {};
}

void Values::forget_all() {
  for (int reg = 0; reg < held_.size(); ++reg) write_back(reg);
  held_.fill({});
}

}  // namespace nybble::kernel::quick
