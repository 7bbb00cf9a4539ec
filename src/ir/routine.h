#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "base/thread_pool.h"
#include "ir/builder.h"

namespace nybble::ir {

struct RoutineCall {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;  // Uninitialised, and apart from every input.
  ThreadPool& pool;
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

  // A routine whose work is independent batches can run a few at a time between the kernels around
  // it. partition() of an input or, counting on, an output is a divisor n of batches() such that
  // the k-th of n equal parts of the batches touches only the k-th part of that array.
  virtual int64_t batches() const { return 1; }
  virtual int64_t partition(size_t /*array*/, int64_t /*count*/) const { return 1; }
  virtual void run_batches(const RoutineCall& call, int64_t /*first*/, int64_t /*end*/) const {
    run(call);
  }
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
