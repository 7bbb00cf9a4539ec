#pragma once

#include <cmath>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/result_tile.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "ir/builder.h"

namespace nybble::ir {

struct RoutineCall {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;  // Uninitialised, and apart from every input.
  ThreadPool& pool;
  const TileSink* sink = nullptr;
};

// A division of a routine's work into equal, independent units.
struct Cut {
  int64_t units = 1;
  int64_t least_units = 1;  // A part with fewer would repeat too much work.
  // For each input and then each output, a divisor n of `units` such that the k-th of n equal parts
  // of the work touches only the k-th of n equal parts of the array.
  std::vector<int64_t> partitions;
};

// Precompiled code, bound to the shapes of one node. Whoever makes a routine checks those shapes.
// It may run on several threads at once, and gives the same bits at any thread count.
class Routine {
 public:
  virtual ~Routine() = default;

  // Its name and every parameter: two routines with the same text are taken to be the same.
  virtual std::string describe() const = 0;
  virtual void run(const RoutineCall& call) const = 0;
  virtual double flops() const = 0;
  // The most that it reads of an input, such as one matrix of a stack.
  virtual double bytes_read(size_t /*input*/) const { return HUGE_VAL; }

  // The ways in which it can run a part at a time, between the kernels around it.
  virtual std::vector<Cut> cuts(const Node& /*node*/) const { return {}; }
  // Some units of one of those, on this thread.
  virtual void run_part(const RoutineCall& /*call*/, size_t /*cut*/, int64_t /*first*/,
                        int64_t /*end*/) const {}
  // If not zero, its one result consists of lines of this length, and it takes a TileSink.
  virtual int64_t line_length() const { return 0; }
  // If not zero, its operands and its results each consist of so many parts, which do not mix.
  virtual int64_t batch() const { return 0; }
  virtual std::shared_ptr<const Routine> with_batch(int64_t /*parts*/) const { return nullptr; }
  // Such a routine runs once for each of its nodes, in order, even if nothing uses its results.
  virtual bool has_effects() const { return false; }
};

struct RoutineAttrs {
  std::shared_ptr<const Routine> routine;

  std::string describe() const { return routine->describe(); }
  void verify(const Node& /*node*/) const {}
  bool has_effects() const { return routine->has_effects(); }
};

// A routine does not run when all of its results are empty.
inline Values call_routine(Builder& builder, std::shared_ptr<const Routine> routine,
                           const Values& operands, std::vector<Shape> results) {
  return builder.add({Op::Routine, operands, std::move(results), RoutineAttrs{std::move(routine)}});
}

}  // namespace nybble::ir
