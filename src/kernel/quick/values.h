// Where the values of quick code are. Each has its home in the interpreter's frame, and between two
// jumps or calls the vector registers are a cache of its slices, of 32 bytes each.
#pragma once

#include <array>

#include "kernel/interpreter/steps.h"
#include "kernel/quick/assembler.h"

namespace nybble::kernel::quick {

constexpr int kSliceBytes = 32;
// The registers that hold no value.
constexpr int kSpare = 14;
constexpr int kOtherSpare = 15;

inline int slices_of(const Instruction& instruction) {
  return (instruction.lanes * lane_bytes(instruction.type) + kSliceBytes - 1) / kSliceBytes;
}

class Values {
 public:
  Values(const Code& code, const Steps& steps, Assembler& assembler);

  void start(int instruction) { now_ = instruction; }

  int last_use(int id) const { return last_use_[id]; }

  // A scalar integer stays in Rax until the next instruction, which often uses it.
  void leave_in_rax() { in_rax_ = now_; }
  bool is_in_rax(int id) const { return id != kNone && id == in_rax_ && id + 1 == now_; }
  // Of a scalar integer, before the instruction in hand changes Rax.
  Operand freshest(int id) { return is_in_rax(id) ? Operand{Rax} : stored(id); }

  Operand home(int id, int64_t bytes = 0) const { return memory(Rbx, places_[id].offset + bytes); }
  // The home, once it is up to date.
  Operand stored(int id);

  // The few latest results of these three stay valid.
  int in_register(int id, int slice);
  Operand anywhere(int id, int slice);
  int fresh(int id, int slice);
  // The instruction in hand has no more need of it.
  void done_with(int id, int slice);
  // Before a jump or a call.
  void forget_all();

  // These move a whole slice of a value, or all of a scalar.
  void load(int to, int id, Operand from);
  void store(Operand to, int id, int from);

 private:
  struct Held {
    int id = kNone;
    int slice = 0;
    bool is_stored = true;
    int64_t last_touch = 0;
  };

  // Then the first slice stands for all.
  bool is_uniform(int id) const;
  int find(int id, int slice);
  int take(int id, int slice, bool is_stored);
  void write_back(int reg);

  const Code& code_;
  const std::vector<Steps::Place>& places_;
  Assembler& assembler_;
  std::vector<int> last_use_;
  std::array<Held, kSpare> held_;
  int now_ = 0;
  int in_rax_ = kNone;
  int64_t touches_ = 0;
};

}  // namespace nybble::kernel::quick
