#include "runtime/executable.h"

#include <atomic>
#include <bit>

#include "base/float_mode.h"
#include "ir/printer.h"
#include "opt/pipeline.h"
#include "runtime/plan/cost.h"
#include "runtime/plan/dump.h"
#include "runtime/plan/footprint.h"
#include "runtime/plan/machine_code.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/profile.h"
#include "runtime/transfer.h"

namespace nybble::runtime {
namespace {

// Most programs run once or very many times. One that has run again is taken to be of the second
// kind, and is expected to run this many times more for each run so far.
constexpr double kRunsPerRepeat = 4000;

std::string kernels_text(const std::vector<schedule::ScheduledTask>& tasks) {
  std::string text;
  for (const schedule::ScheduledTask& task : tasks) {
    for (const schedule::Schedule& region : task.regions) text += kernels_text(region.tasks);
    text += kernels_text(task.stages);
    if (!task.fusion) continue;
    for (const kernel::FusedCode& part : task.fusion->generate()) {
      text += fmt::format("%{} = {}, {} units\n{}\n", task.outputs[0].id(), schedule::name_of(task),
                          part.units, kernel::to_string(part.code));
    }
  }
  return text;
}

schedule::Schedule compile(const ir::Region& graph, const Settings& settings,
                           const std::string& name) {
  Dump dump(settings.dump, name);
  const auto observe = [&](std::string_view pass, const ir::Graph& result) {
    dump.write(pass, [&] { return ir::to_string(result); });
  };
  observe("imported", *graph);
  schedule::Schedule schedule =
      schedule::make_schedule(opt::run_pipeline(graph, settings, observe), settings);
  dump.write("schedule", [&] { return schedule::to_string(schedule); });
  dump.write("kernels", [&] { return kernels_text(schedule.tasks); });
  return schedule;
}

// A window can become a result by way of a loop or a branch, and would keep all of its source
// alive.
Memory compact(Memory result, ThreadPool& pool) {
  constexpr int64_t kNegligibleBytes = 4096;
  const int64_t waste = result.block_size() - result.size();
  return waste > result.size() / 4 + kNegligibleBytes ? duplicate(result, pool) : std::move(result);
}

}  // namespace

struct Executable::Compiled {
  Compiled(const ir::Region& graph, const Settings& settings, const std::string& name)
      : parameter_shapes(ir::shapes_of(graph->parameters)),
        result_shapes(ir::shapes_of(graph->results)),
        schedule(compile(graph, settings, name)),
        footprint(measure_footprint(schedule, settings.machine().cores)),
        cost(estimate_cost(schedule)),
        plan(schedule, settings) {}

  std::vector<Shape> parameter_shapes;
  std::vector<Shape> result_shapes;
  schedule::Schedule schedule;
  Footprint footprint;
  Cost cost;
  Plan plan;
  std::atomic<uint64_t> runs = 0;
};

Executable::Executable(const ir::Region& graph, const Settings& settings, const std::string& name) {
  const IeeeFloatMode mode;
  if (!settings.profile.empty()) start_profile(settings.profile);
  compiled_ = std::make_unique<Compiled>(graph, settings, name);
}

Executable::~Executable() = default;

const std::vector<Shape>& Executable::parameter_shapes() const {
  return compiled_->parameter_shapes;
}

const std::vector<Shape>& Executable::result_shapes() const { return compiled_->result_shapes; }

const Footprint& Executable::footprint() const { return compiled_->footprint; }

const Cost& Executable::cost() const { return compiled_->cost; }

std::string Executable::to_text() const {
  return ir::to_string(*compiled_->schedule.graph) + "\nschedule " +
         schedule::to_string(compiled_->schedule);
}

std::string Executable::export_machine_code(ThreadPool& pool) const {
  const IeeeFloatMode mode;
  return runtime::export_machine_code(compiled_->plan, pool);
}

void Executable::import_machine_code(std::string_view bytes, ThreadPool& pool) const {
  runtime::import_machine_code(compiled_->plan, bytes, pool);
}

int64_t Executable::machine_code_bytes() const {
  return runtime::machine_code_bytes(compiled_->plan);
}

std::vector<Memory> Executable::run(std::vector<Memory> arguments, ThreadPool& pool,
                                    Launch* launch) const {
  const std::vector<Shape>& shapes = compiled_->parameter_shapes;
  require(arguments.size() == shapes.size(), "the program takes {} arguments, but got {}",
          shapes.size(), arguments.size());
  const IeeeFloatMode mode;
  const Plan& plan = compiled_->plan;
  const uint64_t repeats = compiled_->runs.fetch_add(1, std::memory_order_relaxed);
  if (repeats == 0 || std::has_single_bit(repeats)) {
    std::optional<Span> span;
    if (Recording::is_any_on()) span.emplace(Label::of({"generate native code"}));
    TierChoice forecast;
    plan.forecast(forecast, 1);
    forecast.compile(pool, kRunsPerRepeat * static_cast<double>(repeats));
  }

  Frame frame = plan.new_frame();
  std::ranges::move(arguments, frame.begin());
  plan.run(frame, {pool, launch});
  arguments.resize(compiled_->result_shapes.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    arguments[i] = compact(plan.take_result(frame, i), pool);
  }
  return arguments;
}

}  // namespace nybble::runtime
