#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/function_ref.h"
#include "kernel/code/code.h"

namespace nybble::kernel {

class Builder;

// A value in a kernel. kernel/code/reg_ops.h gives it operators.
struct Reg {
  Builder* builder = nullptr;
  int id = kNone;

  Type type() const;
  int lanes() const;
  // The bits of every lane, if this is a constant.
  std::optional<uint64_t> constant_bits() const;
  explicit operator bool() const { return id != kNone; }
};

// Where the lanes of a load or store are.
struct Access {
  Reg address;
  int width;         // Bits an element: 8, 16, 32 or 64.
  int64_t step = 1;  // Elements between lanes.
};

// Builds kernel code. It merges equal values, folds integer constants, hoists what a loop does not
// change and drops what nothing uses, so neither back end needs an optimiser.
class Builder {
 public:
  Builder();
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Code finish();

  Reg constant(Type type, double value);
  Reg constant_bits(Type type, uint64_t bits);
  Reg index(int64_t value) { return constant_bits(Type::I64, value); }
  Reg argument(int position);
  Reg begin();
  Reg end();
  Reg lane_numbers(Type type, int lanes);

  // A pure primitive. Scalar operands are splat to the lanes of the others.
  Reg emit(Prim prim, Type type, Reg a, Reg b = {}, Reg c = {});
  Reg splat(Reg value, int lanes);
  Reg extract(Reg value, int first, int lanes, int step = 1);
  Reg insert(Reg value, Reg part, int first);
  Reg call(LaneFunction function, Reg a, Reg b);

  // Loads are merged and hoisted like pure values, back to the latest fence() and no further.
  Reg load(Type type, int lanes, const Access& access, Reg mask = {});
  Reg gather(Type type, int width, Reg address, Reg indices);
  void store(const Access& access, Reg value);
  // Later loads see earlier stores, those of earlier iterations included.
  void fence();
  Reg call_out(Reg callee, Reg argument);

  Reg variable(Reg initial);
  Reg get(Reg variable);
  void set(Reg variable, Reg value);

  // Values made in a body are not valid after it; pass them out in variables.
  void loop(Reg begin, Reg end, FunctionRef<void(Reg)> body);
  // Runs the body again for as long as it returns true.
  void repeat(FunctionRef<Reg()> body);
  void when(Reg condition, FunctionRef<void()> body, Odds odds = Odds::Even);
  // select(mask, rare(), usual), which skips rare() unless some lane needs it.
  Reg patch(Reg mask, Reg usual, FunctionRef<Reg()> rare);

  // False once the body that made the value has ended.
  bool is_valid(Reg value) const;
  const Instruction& instruction(Reg value) const;
  // Instructions so far, dead ones included.
  int size() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nybble::kernel
