#include "scaling/record.h"

#include "runtime/launch.h"
#include "scaling/timing.h"
#include "schedule/schedule.h"

namespace nybble::scaling {
namespace {

// Every array that a task names crosses the memory bus once, unless all fit one core's cache.
double traffic_of(const schedule::ScheduledTask& task, const Machine& machine) {
  if (task.shares_memory()) return 0;
  const int64_t kept = 2 * total_bytes(task.updated());
  const int64_t bytes = total_bytes(task.inputs) + total_bytes(task.outputs) - kept;
  return bytes > machine.core_cache_bytes ? static_cast<double>(bytes) : 0;
}

void for_each_stretch(Job& job, FunctionRef<void(Item&)> visit) {
  for (Item& item : job) {
    if (item.loop.empty()) visit(item);
    for (Job& inner : item.loop) for_each_stretch(inner, visit);
  }
}

class Recorder final : public runtime::TaskWatcher {
 public:
  explicit Recorder(const Machine& machine) : machine_(machine) {}

  Trace run(const runtime::Executable& executable, const std::vector<Memory>& arguments) {
    const auto stand_in = [&](int64_t count, FunctionRef<void(int64_t)> task) {
      run_loop(count, task);
    };
    ThreadPool pool(machine_.cores, stand_in);
    runtime::Launch launch{.watcher = this};
    start_ = Clock::now();
    executable.run(arguments, pool, &launch);
    end_stretch();
    return std::move(trace_);
  }

  const std::vector<double>& traffic() const { return traffic_; }

  void watch(const schedule::ScheduledTask& task, FunctionRef<void()> run) override {
    // The steps of a loop count one by one, and those of a piece as part of it.
    if (task_ != 0 || task.node->op == ir::Op::Case || task.node->op == ir::Op::While) return run();
    end_stretch();
    task_ = static_cast<int>(trace_.tasks.size());
    trace_.tasks.push_back(fmt::format("{} {}", name_of(task), task.node->shapes[0]));
    traffic_.push_back(traffic_of(task, machine_));
    start_ = Clock::now();
    run();
    end_stretch();
    task_ = 0;
  }

 private:
  void run_loop(int64_t count, FunctionRef<void(int64_t)> task) {
    end_stretch();
    Job* const outer = job_;
    std::vector<Job> loop(count);
    for (int64_t i = 0; i < count; ++i) {
      job_ = &loop[i];
      start_ = Clock::now();
      task(i);
      end_stretch();
    }
    job_ = outer;
    job_->push_back({.loop = std::move(loop), .task = task_});
    start_ = Clock::now();
  }

  void end_stretch() {
    job_->push_back({.seconds = seconds_since(start_), .task = task_});
    start_ = Clock::now();
  }

  Machine machine_;
  Trace trace_;
  std::vector<double> traffic_ = {0};  // Of each task.
  Job* job_ = &trace_.main;
  int task_ = 0;
  Clock::time_point start_;
};

}  // namespace

Recording::Recording(const ir::Region& graph, int cores)
    : settings_{.threads = cores, .tier = Tier::Native, .watches_tasks = true},
      executable_(graph, settings_) {}

void Recording::run(const std::vector<Memory>& arguments) {
  Recorder recorder(settings_.machine());
  latest_ = recorder.run(executable_, arguments);
  traffic_ = recorder.traffic();
  std::vector<double> seconds;
  for_each_stretch(latest_.main, [&](const Item& item) { seconds.push_back(item.seconds); });
  // Only the first runs do the work on constants, and they are forgotten.
  if (seconds.size() != times_.size()) times_.assign(seconds.size(), {});
  for (size_t i = 0; i < seconds.size(); ++i) times_[i].push_back(seconds[i]);
}

Trace Recording::trace() const {
  Trace trace = latest_;
  std::vector<double> task_seconds(trace.tasks.size());
  auto next = times_.begin();
  for_each_stretch(trace.main,
                   [&](Item& item) { task_seconds[item.task] += item.seconds = median(*next++); });
  for_each_stretch(trace.main, [&](Item& item) {
    item.bytes = traffic_[item.task] * item.seconds / task_seconds[item.task];
  });
  return trace;
}

}  // namespace nybble::scaling
