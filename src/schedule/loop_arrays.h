// The arrays of a loop's kernel: where each is, and the code that moves one.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "kernel/nest/addressing.h"

namespace nybble::schedule {

// A loop that would copy more than this at once is run by swapping buffers instead.
constexpr int64_t kMaxCopyBytes = 32 << 10;

struct Array {
  kernel::Place place;
  bool writable = false;
  bool never_changes = false;  // While the kernel runs.

  bool is_at(const Array& other) const {
    return place.address && place.address.id == other.place.address.id;
  }
};
using Arrays = std::vector<Array>;

// Where a value that control flow passes on is kept: a variable for a scalar, else memory.
using Homes = Arrays;

class LoopArrays {
 public:
  LoopArrays(kernel::Builder& builder, kernel::Reg scratch)
      : builder_(builder), scratch_(scratch) {}

  int64_t scratch_bytes() const { return scratch_bytes_; }
  bool copies_too_much() const { return copies_too_much_; }

  Array allocate(const Shape& shape);
  kernel::Reg scalar(const Array& array, const Shape& shape);
  void copy(const Array& from, Array to, const Shape& shape);
  // After a loop whose steps have each written that much.
  void copy_if_away(kernel::Reg address, const Array& home, const Shape& shape);
  Array writable_copy(const Array& array, const Shape& shape);
  Array in_memory(const Array& array, const Shape& shape);
  // A scalar does not stay in memory, which the next step would write while it is still wanted.
  Array settled(const Array& array, const Shape& shape);
  // An array at an address within another, or a copy of it if that one may change.
  Array part_of(const Array& whole, kernel::Reg address, const Shape& shape);

  // The array itself if it may be written, and otherwise a copy.
  Array home_for(const Array& array, const Shape& shape);
  Arrays current(Homes homes);
  // Moves all results at once, as if each were read before any is written.
  void send_home(Arrays results, const Homes& homes, const ir::Values& values);

 private:
  kernel::Builder& builder_;
  kernel::Reg scratch_;
  kernel::IndexSpace space_;
  kernel::Addressing addressing_{builder_, space_, 1};
  int64_t scratch_bytes_ = 0;
  bool copies_too_much_ = false;
};

}  // namespace nybble::schedule
