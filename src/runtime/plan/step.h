#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "base/memory.h"
#include "base/settings.h"
#include "base/thread_pool.h"
#include "runtime/plan/task_label.h"
#include "runtime/plan/tiering.h"
#include "schedule/schedule.h"

namespace nybble::runtime {

struct Launch;

struct Context {
  ThreadPool& pool;
  Launch* launch;
};

// The arrays of one run of a plan, by slot.
using Frame = std::vector<Memory>;

// Where a task's arrays are in the frame.
struct Slots {
  struct Input {
    int slot;
    bool consumed;  // The step may take it.
  };

  std::vector<Input> inputs;
  std::vector<int> outputs;

  Memory take(Frame& frame, size_t input) const {
    const auto [slot, consumed] = inputs[input];
    return consumed ? std::move(frame[slot]) : frame[slot];
  }
};

// A task, ready to run.
class Step {
 public:
  explicit Step(Slots slots) : slots_(std::move(slots)) {}
  virtual ~Step() = default;

  virtual void run(Frame& frame, const Context& context) const = 0;
  // The same, as a span if a profiler records.
  void perform(Frame& frame, const Context& context) const {
    Recording::is_any_on() && label_ ? run_as_span(frame, context) : run(frame, context);
  }
  void label_as(const schedule::ScheduledTask& task) { label_.emplace(task); }
  // Reports the kernel calls that this many runs would make.
  virtual void forecast(Forecast& /*forecast*/, double /*runs*/) const {}

 protected:
  Slots slots_;

 private:
  void run_as_span(Frame& frame, const Context& context) const;

  std::optional<TaskLabel> label_;
};

// The task outlives its step. The first of these picks among the others.
std::unique_ptr<Step> make_step(const schedule::ScheduledTask& task, Slots slots,
                                const Settings& settings);
std::unique_ptr<Step> make_fusion_step(const schedule::ScheduledTask& task, Slots slots,
                                       const Settings& settings);
std::unique_ptr<Step> make_tiled_step(const schedule::ScheduledTask& task, Slots slots,
                                      const Settings& settings);
std::unique_ptr<Step> make_while_step(const schedule::ScheduledTask& task, Slots slots,
                                      const Settings& settings);
std::unique_ptr<Step> make_case_step(const schedule::ScheduledTask& task, Slots slots,
                                     const Settings& settings);
std::unique_ptr<Step> make_per_device_step(const schedule::ScheduledTask& task, Slots slots,
                                           const Settings& settings);
std::unique_ptr<Step> make_pieces_step(const schedule::ScheduledTask& task, Slots slots,
                                       const Settings& settings);
std::unique_ptr<Step> make_once_step(const schedule::ScheduledTask& task, Slots slots,
                                     const Settings& settings);
// For windows, aliases, routines and services.
std::unique_ptr<Step> make_array_step(const schedule::ScheduledTask& task, Slots slots);

// A parallel loop whose tasks may be endless.
void run_lasting_tasks(int64_t count, const Context& context, FunctionRef<void(int64_t)> task);

// The spare bits of a packed array's last byte are zero.
Memory allocate_array(int64_t bytes);
// The array itself if it has no other owner, and otherwise a copy.
Memory make_overwritable(Memory array, ThreadPool& pool);

// An array that a step writes in full.
struct Output {
  int64_t bytes;
  std::vector<int> replaceable;  // The slots of the consumed inputs that it may be written over.

  // Takes such an input if nobody else owns it, so call this after reading the inputs' addresses.
  Memory obtain(Frame& frame) const;
};
std::vector<Output> plan_outputs(const schedule::ScheduledTask& task, const Slots& slots);

// The addresses for one call, on the stack unless there are many.
class Addresses {
 public:
  explicit Addresses(size_t count) : many_(count > few_.size() ? count : 0) {}
  std::byte** data() { return many_.empty() ? few_.data() : many_.data(); }
  std::byte*& operator[](size_t i) { return data()[i]; }

 private:
  std::array<std::byte*, 32> few_;
  std::vector<std::byte*> many_;
};

}  // namespace nybble::runtime
