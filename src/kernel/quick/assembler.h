// The few forms of x86-64 instruction that quick code needs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace nybble::kernel::quick {

// By their numbers in an instruction. Rbx holds the frame, and the others are scratch.
enum Gpr : uint8_t { Rax = 0, Rcx = 1, Rdx = 2, Rbx = 3, Rsi = 6, Rdi = 7, R8 = 8 };

// A register of either kind, or memory at base + displacement, perhaps + Rcx * scale.
struct Operand {
  int number;
  bool is_memory = false;
  int32_t displacement = 0;
  int scale = 0;
};

constexpr Operand memory(Gpr base, int64_t displacement, int scale = 0) {
  return {base, true, static_cast<int32_t>(displacement), scale};
}

// As the manuals list an AVX instruction.
struct Vex {
  enum Prefix : uint8_t { None, P66, PF3, PF2 };
  enum Map : uint8_t { M0F = 1, M0F38, M0F3A };

  Prefix prefix;
  Map map;
  uint8_t opcode;
  bool w = false;
  bool is_256 = true;

  constexpr Vex narrow() const { return {prefix, map, opcode, w, false}; }
};

enum Condition : uint8_t {
  Below = 2,
  Equal = 4,
  NotEqual = 5,
  Less = 12,
  GreaterEqual = 13,
  LessEqual = 14,
  Greater = 15,
};

class Assembler {
 public:
  const std::vector<uint8_t>& bytes() const { return bytes_; }
  size_t here() const { return bytes_.size(); }

  void raw(std::initializer_list<uint8_t> bytes);
  void number(uint64_t value, int bytes);
  // An opcode above 0xff has the escape byte 0x0f in front.
  void integer(int opcode, bool is_64, int reg, Operand other);
  void vector(Vex vex, int reg, int first_source, Operand other, std::optional<int> last = {});

  void load(Gpr to, Operand from, bool is_64 = true) { integer(0x8b, is_64, to, from); }
  void store(Operand to, Gpr from, bool is_64 = true) { integer(0x89, is_64, from, to); }
  void set(Gpr to, uint64_t value);

  // Returns what aim() takes.
  size_t jump(std::optional<Condition> condition);
  void aim(size_t jump, size_t target);

 private:
  void address(int reg, Operand other);

  std::vector<uint8_t> bytes_;
};

}  // namespace nybble::kernel::quick
