#include "kernel/quick/assembler.h"

#include <bit>
#include <cstring>

namespace nybble::kernel::quick {

void Assembler::raw(std::initializer_list<uint8_t> bytes) {
  for (const uint8_t byte : bytes) bytes_.push_back(byte);
}

void Assembler::number(uint64_t value, int bytes) {
  for (int i = 0; i < bytes; ++i) bytes_.push_back(static_cast<uint8_t>(value >> 8 * i));
}

void Assembler::address(int reg, Operand other) {
  const auto fields = [&](int top, int middle, int bottom) {
    number(top << 6 | (middle & 7) << 3 | (bottom & 7), 1);
  };
  if (!other.is_memory) return fields(3, reg, other.number);
  constexpr int kHasIndex = 4;
  const bool is_near = other.displacement == static_cast<int8_t>(other.displacement);
  fields(is_near ? 1 : 2, reg, other.scale != 0 ? kHasIndex : other.number);
  if (other.scale != 0) fields(std::countr_zero<unsigned>(other.scale), Rcx, other.number);
  number(other.displacement, is_near ? 1 : 4);
}

void Assembler::integer(int opcode, bool is_64, int reg, Operand other) {
  const int extensions = (is_64 ? 8 : 0) | reg >> 3 << 2 | other.number >> 3;
  if (extensions != 0) number(0x40 | extensions, 1);
  if (opcode > 0xff) number(opcode >> 8, 1);
  number(opcode, 1);
  address(reg, other);
}

void Assembler::vector(Vex vex, int reg, int first_source, Operand other, std::optional<int> last) {
  // Register numbers are stored inverted.
  number(0xc4, 1);
  number((reg < 8 ? 0x80 : 0) | 0x40 | (other.number < 8 ? 0x20 : 0) | vex.map, 1);
  number((vex.w ? 0x80 : 0) | (15 - first_source) << 3 | (vex.is_256 ? 4 : 0) | vex.prefix, 1);
  number(vex.opcode, 1);
  address(reg, other);
  if (last) number(*last, 1);
}

void Assembler::set(Gpr to, uint64_t value) {
  number(0x48 | to >> 3, 1);
  number(0xb8 | (to & 7), 1);
  number(value, 8);
}

size_t Assembler::jump(std::optional<Condition> condition) {
  condition ? raw({0x0f, static_cast<uint8_t>(0x80 | *condition)}) : raw({0xe9});
  number(0, 4);
  return here();
}

void Assembler::aim(size_t jump, size_t target) {
  const auto distance = static_cast<int32_t>(target - jump);
  std::memcpy(&bytes_[jump - sizeof distance], &distance, sizeof distance);
}

}  // namespace nybble::kernel::quick
