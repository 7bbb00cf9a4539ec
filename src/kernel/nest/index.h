// Positions in arrays, as symbolic sums. Reshapes, broadcasts and slices all come down to
// quotients and remainders of such sums, and nearly all of those simplify away once the range of
// each loop counter is known. What is left tells whether an access is contiguous.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernel/code/builder.h"

namespace nybble::kernel {

struct Term {
  int atom;
  int64_t factor;
  auto operator<=>(const Term&) const = default;
};

// constant + sum(factor * atom)
struct Index {
  int64_t constant = 0;
  std::vector<Term> terms;  // By ascending atom.
  auto operator<=>(const Index&) const = default;
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index a, int64_t b);
Index operator*(Index a, int64_t factor);

struct Range {
  int64_t least;
  int64_t most;
};

// A set of loop axes, one bit each.
using AxisSet = uint64_t;
// The lanes of a vector count as one more axis.
constexpr int kLaneAxis = 63;

struct Atom {
  enum Kind : uint8_t {
    Counter,    // Of one axis.
    Data,       // Read from an array.
    Quotient,   // operand / divisor
    Remainder,  // operand % divisor
    Guarded,    // operand, whose range holds only where a mask does.
  };

  Kind kind;
  Range range;
  AxisSet axes = 0;  // That it varies along.
  bool guarded = false;
  Index operand;
  int64_t divisor = 1;
  Reg reg;  // Of a Counter or Data, once there is code.
};

// Counting `axis` with two loops, the inner one of this extent, would make an index affine.
struct Split {
  int axis;
  int64_t inner;
};

class IndexSpace {
 public:
  Index counter(int axis, int64_t extent, Reg reg = {});
  Index data(int64_t most, AxisSet axes, Reg reg = {});
  Index divide(const Index& index, int64_t divisor);  // Rounds down.
  Index modulo(const Index& index, int64_t divisor);
  // The same number, which the caller uses only where it lies in [0, extent).
  Index guard(const Index& index, int64_t extent);

  const Atom& atom(int id) const { return atoms_[id]; }
  Range range(const Index& index) const;
  AxisSet axes(const Index& index) const;
  bool is_guarded(const Index& index) const;
  Index without_guards(const Index& index) const;
  // How far one step along the axis moves the index, if that is always the same.
  std::optional<int64_t> stride(const Index& index, int axis) const;

  const std::vector<Split>& wanted_splits() const { return wanted_splits_; }

 private:
  Index derived(Atom::Kind kind, const Index& operand, int64_t divisor, Range range);
  std::optional<int64_t> constant_quotient(const Index& index, int64_t divisor) const;
  void ask_for_splits(const Index& index, int64_t divisor);

  std::vector<Atom> atoms_;
  std::vector<Split> wanted_splits_;
};

}  // namespace nybble::kernel
