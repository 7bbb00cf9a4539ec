#include "schedule/joined_kernel.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "ir/custom_call.h"
#include "ir/match.h"
#include "ir/trip_count.h"
#include "kernel/code/reg_ops.h"
#include "kernel/lowering/elementwise.h"
#include "kernel/nest/elements.h"
#include "schedule/loop_arrays.h"
#include "schedule/origins.h"

namespace nybble::schedule {
namespace {

using ir::Op;
using kernel::Place;
using kernel::Reg;
using kernel::Type;

// A longer task gains more from threads than from losing its dispatch.
constexpr double kMaxTaskNs = 16000;
constexpr int kMaxTasks = 400;
constexpr int64_t kMaxElementsInRegisters = 16;
constexpr int64_t kLeastAlternatingBytes = 256;
constexpr double kUnknownTrips = 4;
constexpr double kCallOutNs = 500;
// The work between two chances to stop.
constexpr int64_t kStretchNs = 1'000'000;
// An inner loop that is known to be shorter runs to its end.
constexpr double kLongLoopNs = 100'000;

bool runs_outside(const ScheduledTask& task) {
  if (task.fusion) return task.fusion->native_ns() >= kMaxTaskNs;
  return task.kind == Task::Tiled || task.node->op == Op::Routine || task.node->op == Op::Pieces ||
         task.node->op == Op::HostTransfer ||
         task.node->attributes.find<ir::ForeignCallAttrs>() != nullptr;
}

bool is_eligible(const ScheduledTask& task, int& tasks) {
  if (++tasks > kMaxTasks) return false;
  // Its results are copied in, and what it updates is copied out first.
  if (runs_outside(task)) return !task.is_beside_next && total_bytes(task.outputs) <= kMaxCopyBytes;
  if (task.fusion || task.kind == Task::Window || task.is_alias()) return true;
  return task.node->kind() == ir::OpKind::Control &&
         std::ranges::all_of(task.regions, [&](const Schedule& region) {
           return std::ranges::all_of(region.tasks,
                                      [&](const auto& inner) { return is_eligible(inner, tasks); });
         });
}

// Whether a step writes a carried array anew while it still needs the old one, as a stencil does.
// Two places then take turns, which saves a copy.
bool is_rebuilt_beside_itself(const ScheduledTask& loop, size_t carry) {
  const Schedule& step = loop.regions[1];
  const ir::Value old = step.graph->parameters[carry];
  if (old.shape().bytes() < kLeastAlternatingBytes) return false;
  bool is_made = false;
  for (const ScheduledTask& task : step.tasks) {
    const size_t input = std::ranges::find(task.inputs, old) - task.inputs.begin();
    const size_t output =
        std::ranges::find(task.outputs, step.results[carry]) - task.outputs.begin();
    const bool makes = output < task.outputs.size();
    if (makes && (!task.fusion || task.fusion->is_scatter() || runs_outside(task))) return false;
    is_made |= makes;
    if (is_made && input < task.inputs.size() && !(makes && task.may_replace(input, output)))
      return true;
  }
  return false;
}

// A schedule, or a part of one.
struct Stretch {
  const ir::Graph& graph;
  std::span<const ScheduledTask> tasks;
  const ir::Values& parameters;
  const ir::Values& results;

  bool reads(ir::Value value) const {
    const auto lists = [&](const ir::Values& some) { return std::ranges::count(some, value) > 0; };
    return lists(results) || std::ranges::any_of(tasks, lists, &Task::inputs);
  }
};

Stretch whole(const Schedule& schedule) {
  return {*schedule.graph, schedule.tasks, schedule.graph->parameters, schedule.results};
}

// Gives the home of a task's output, if nothing lives there but an input that it may replace.
using VacantHome = FunctionRef<Array(size_t output)>;

class Emitter {
 public:
  explicit Emitter(size_t operands)
      : operands_(static_cast<int>(operands)),
        arrays_(builder_, builder_.argument(operands_)),
        status_(arrays_.allocate({ElementType::Bool, {}})) {}

  JoinedKernel emit_bundle(const ir::Graph& graph, const Bundle& bundle) {
    Arrays inputs;
    Homes homes;
    for (int i = 0; i < operands_; ++i) {
      const bool is_input = i < bundle.inputs.size();
      (is_input ? inputs : homes).push_back({{builder_.argument(i)}, !is_input, is_input});
    }
    const Arrays results =
        emit_tasks({graph, bundle.tasks, bundle.inputs, bundle.outputs}, inputs, homes);
    arrays_.send_home(results, homes, bundle.outputs);
    report(builder_.constant_bits(Type::Mask, 0));
    return finish();
  }

  std::optional<JoinedKernel> emit_loop(const ScheduledTask& loop) {
    Arrays operands;
    for (int i = 0; i < operands_; ++i) {
      const bool is_carried = i < loop.outputs.size();
      operands.push_back({{builder_.argument(i)}, is_carried, !is_carried});
    }
    const Homes homes = adopt(loop, operands);
    time_left_ = builder_.variable(builder_.index(kStretchNs));
    const Reg budget = builder_.variable(builder_.end());
    const Reg unfinished = builder_.variable(builder_.constant_bits(Type::Mask, 0));
    iterate(loop, homes, operands, [&](Reg goes_on) {
      builder_.set(unfinished, goes_on);
      const Reg left = builder_.get(budget) - 1;
      builder_.set(budget, left);
      return goes_on & (left != 0);
    });
    report(builder_.get(unfinished));
    const Arrays results = arrays_.current(homes);
    for (size_t i = 0; i < homes.size(); ++i) {
      if (results[i].place.scalar) arrays_.copy(results[i], operands[i], loop.outputs[i].shape());
    }
    if (arrays_.copies_too_much()) return std::nullopt;
    kernel_.longest_stretch += static_cast<int64_t>(kStretchNs / (unbroken_ns_ + 1));
    return finish();
  }

 private:
  void report(Reg goes_on) { arrays_.copy({{{}, goes_on}}, status_, {ElementType::Bool, {}}); }

  JoinedKernel finish() {
    kernel_.scratch_bytes = arrays_.scratch_bytes();
    kernel_.code = builder_.finish();
    return std::move(kernel_);
  }

  // Makes homes for the carried operands, and loads invariant scalars once.
  Homes adopt(const ScheduledTask& loop, Arrays& operands) {
    Homes homes;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& shape = loop.inputs[i].shape();
      if (i >= loop.outputs.size()) {
        operands[i].writable = false;
        if (shape.count() == 1) operands[i].place = {{}, arrays_.scalar(operands[i], shape)};
      } else if (shape.count() == 1) {
        homes.push_back({{{}, builder_.variable(arrays_.scalar(operands[i], shape))}});
      } else {
        homes.push_back(arrays_.home_for(operands[i], shape));
      }
    }
    return homes;
  }

  // Runs the body at least once. `repeats` has the last word on the loop's condition.
  void iterate(const ScheduledTask& loop, const Homes& homes, Arrays operands,
               FunctionRef<Reg(Reg)> repeats) {
    struct Alternation {
      size_t carry;
      Reg now;
      Reg next;
    };
    std::vector<Alternation> alternations;
    for (size_t i = 0; i < homes.size(); ++i) {
      if (!is_rebuilt_beside_itself(loop, i)) continue;
      const Reg spare = arrays_.allocate(loop.outputs[i].shape()).place.address;
      alternations.push_back(
          {i, builder_.variable(homes[i].place.address), builder_.variable(spare)});
    }
    builder_.repeat([&] {
      std::ranges::copy(arrays_.current(homes), operands.begin());
      Homes targets = homes;
      for (const auto& [carry, now, next] : alternations) {
        operands[carry].place.address = builder_.get(now);
        targets[carry].place.address = builder_.get(next);
        builder_.set(now, targets[carry].place.address);
        builder_.set(next, operands[carry].place.address);
      }
      const Arrays results = emit_tasks(whole(loop.regions[1]), operands, targets);
      const Reg goes_on = arrays_.scalar(results.back(), {ElementType::Bool, {}});
      arrays_.send_home(results, targets, loop.outputs);
      return repeats(goes_on);
    });
    for (const auto& [carry, now, next] : alternations)
      arrays_.copy_if_away(builder_.get(now), homes[carry], loop.outputs[carry].shape());
  }

  Reg call_out(int64_t number) {
    return builder_.call_out(builder_.argument(operands_ + 1), builder_.index(number));
  }

  Arrays emit_outside(const ScheduledTask& task, const Arrays& operands) {
    Arrays arrays;
    for (size_t i = 0; i < operands.size(); ++i)
      arrays.push_back(arrays_.in_memory(operands[i], task.inputs[i].shape()));
    for (const ir::Value output : task.outputs) arrays.push_back(arrays_.allocate(output.shape()));
    kernel_.outside_tasks.push_back({&task, arrays_.scratch_bytes(), repeats_});
    const Reg table = arrays_.allocate({ElementType::I64, {std::ssize(arrays)}}).place.address;
    for (size_t i = 0; i < arrays.size(); ++i)
      builder_.store({table + 8 * i, 64}, arrays[i].place.address);
    call_out(std::ssize(kernel_.outside_tasks) - 1);
    unbroken_ns_ += kCallOutNs;
    Arrays outputs;
    for (size_t i = 0; i < task.outputs.size(); ++i)
      outputs.push_back(arrays_.settled(arrays[operands.size() + i], task.outputs[i].shape()));
    return outputs;
  }

  Arrays emit_window(const ScheduledTask& task, const Arrays& operands) {
    const ir::Node& node = *task.node;
    Reg offset = builder_.index(node.op == Op::View ? node.attrs<ir::ViewAttrs>().offset : 0);
    for (size_t i = 1; i < operands.size(); ++i) {
      const auto [limit, stride] = node.attrs<ir::GatherAttrs>().ranges[i - 1];
      const Shape& shape = task.inputs[i].shape();
      offset =
          offset +
          kernel::clamped_index(arrays_.scalar(operands[i], shape), shape.type, limit) * stride;
    }
    const Array whole = arrays_.in_memory(operands[0], task.inputs[0].shape());
    const Reg bytes = shr_unsigned(offset * bit_width(node.shape().type), 3);
    return {arrays_.part_of(whole, whole.place.address + bytes, node.shape())};
  }

  Arrays emit_alias(const ScheduledTask& task, const Arrays& operands) {
    Arrays outputs;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      const Array source = arrays_.in_memory(operands[i], task.inputs[i].shape());
      outputs.push_back(
          source.writable ? arrays_.settled({{source.place.address}, true}, task.outputs[i].shape())
                          : arrays_.part_of(source, source.place.address, task.outputs[i].shape()));
    }
    return outputs;
  }

  // False if the kernel is to stop.
  Reg renew_time() {
    builder_.when(builder_.get(time_left_) <= 0,
                  [&] { builder_.set(time_left_, call_out(JoinedKernel::kNoTask) * kStretchNs); });
    return builder_.get(time_left_) > 0;
  }

  // Runs an inner loop to its end or, if it is long, until its time is spent. The time is renewed
  // outside, which keeps a call and a jump out of its steps. True if it is to go on.
  Reg iterate_for_a_while(const ScheduledTask& loop, const Homes& homes, const Arrays& operands,
                          double trips) {
    const Reg never = builder_.constant_bits(Type::Mask, 0);
    const Reg unfinished = builder_.variable(never);
    bool is_long = false;
    iterate(loop, homes, operands, [&](Reg goes_on) {
      is_long = trips * unbroken_ns_ > kLongLoopNs;
      if (!is_long) {
        unbroken_ns_ *= trips;
        return goes_on;
      }
      const Reg left = builder_.get(time_left_) - static_cast<int64_t>(unbroken_ns_);
      builder_.set(time_left_, left);
      builder_.set(unfinished, goes_on);
      return goes_on & (left > 0);
    });
    if (!is_long) return never;
    const Reg has_time = renew_time();
    return builder_.get(unfinished) & has_time;
  }

  Arrays emit_while(const ScheduledTask& loop, Arrays operands) {
    Arrays read_only = operands;
    for (Array& operand : read_only) operand.writable = false;
    const Arrays first = emit_tasks(whole(loop.regions[0]), read_only, {});
    const Reg starts = arrays_.scalar(first[0], {ElementType::Bool, {}});
    const Homes homes = adopt(loop, operands);
    const double outer_repeats = repeats_;
    const double outer_ns = std::exchange(unbroken_ns_, 1);
    const std::optional<int64_t> known = ir::trip_count(*loop.node);
    const double trips =
        known ? static_cast<double>(*known) : std::numeric_limits<double>::infinity();
    repeats_ *= known ? trips : kUnknownTrips;
    kernel_.has_open_loops |= !known;
    builder_.when(starts, [&] {
      builder_.repeat([&] { return iterate_for_a_while(loop, homes, operands, trips); });
    });
    repeats_ = outer_repeats;
    unbroken_ns_ += outer_ns;
    return arrays_.current(homes);
  }

  // An array that some branch keeps or updates stays where it is.
  Arrays emit_case(const ScheduledTask& task, const Arrays& operands, VacantHome vacant_home) {
    const Reg index = arrays_.scalar(operands[0], task.inputs[0].shape());
    const std::vector<int> origins = origins_of_case(task);
    Homes homes;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      const Shape& shape = task.outputs[i].shape();
      if (shape.count() == 1) {
        const Reg zero = builder_.constant_bits(kernel::register_type(shape.type), 0);
        homes.push_back({{{}, builder_.variable(zero)}});
      } else if (origins[i] != kernel::kNone && operands[origins[i]].writable) {
        homes.push_back(arrays_.home_for(operands[origins[i]], shape));
      } else {
        const Array home = vacant_home(i);
        homes.push_back(home.place.address ? home : arrays_.allocate(shape));
      }
    }
    const auto last = static_cast<int64_t>(task.regions.size()) - 1;
    for (int64_t branch = 0; branch <= last; ++branch) {
      builder_.when(branch < last ? index == branch : ~less_unsigned(index, last), [&] {
        arrays_.send_home(
            emit_tasks(whole(task.regions[branch]), {operands.begin() + 1, operands.end()}, homes),
            homes, task.outputs);
      });
    }
    return arrays_.current(homes);
  }

  Arrays emit_fusion(const ScheduledTask& task, const Arrays& operands, VacantHome vacant_home) {
    const size_t input_count = task.fusion->fusion().inputs.size();
    Arrays outputs;
    for (size_t i = 0; i < task.outputs.size(); ++i) {
      const Shape& shape = task.outputs[i].shape();
      if (task.fusion->is_scatter()) {
        outputs.push_back(arrays_.home_for(operands[input_count + i], shape));
      } else if (shape.count() == 1) {
        outputs.emplace_back();
      } else {
        const Array home = vacant_home(i);
        outputs.push_back(home.place.address ? home : arrays_.allocate(shape));
        if (shape.count() <= kMaxElementsInRegisters)
          outputs.back().place.known.resize(shape.count());
      }
    }
    std::vector<Place> places;
    places.reserve(input_count + outputs.size());
    for (size_t i = 0; i < input_count; ++i) places.push_back(operands[i].place);
    for (const Array& output : outputs) places.push_back(output.place);
    builder_.fence();
    task.fusion->emit(builder_, std::span(places).first(input_count),
                      std::span(places).subspan(input_count));
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].place = places[input_count + i];
    unbroken_ns_ += task.fusion->native_ns();
    kernel_.members.emplace_back(&task, repeats_ * task.fusion->native_ns());
    kernel_.native_ns += kernel_.members.back().second;
    kernel_.interpreted_ns += repeats_ * task.fusion->interpreted_ns();
    return outputs;
  }

  // Writes results straight to `homes` where it can.
  Arrays emit_tasks(const Stretch& stretch, const Arrays& parameters, const Homes& homes) {
    Arrays arrays(stretch.graph.value_count);
    std::vector<int> occupants(homes.size());
    const auto occupy = [&](ir::Value value, int change) {
      for (size_t i = 0; i < homes.size(); ++i)
        occupants[i] += arrays[value.id()].is_at(homes[i]) ? change : 0;
    };
    const auto array_of = [&](ir::Value value) {
      const Tensor* constant = ir::constant_of(value);
      if (constant == nullptr) return arrays[value.id()];
      if (value.count() == 1)
        return Array{{{}, kernel::immediate(builder_, value.type(), constant->bits(0))}};
      kernel_.constants.push_back(constant->memory);
      return Array{{builder_.argument(operands_ + 1 + static_cast<int>(kernel_.constants.size()))},
                   false,
                   true};
    };
    for (size_t i = 0; i < parameters.size(); ++i) {
      const ir::Value parameter = stretch.parameters[i];
      arrays[parameter.id()] = parameters[i];
      if (stretch.reads(parameter)) occupy(parameter, 1);
    }

    for (const ScheduledTask& task : stretch.tasks) {
      Arrays operands;
      for (size_t i = 0; i < task.inputs.size(); ++i)
        operands.emplace_back(array_of(task.inputs[i])).writable &= task.consumes[i];
      const auto vacant_home = [&](size_t output) {
        const size_t home =
            std::ranges::find(stretch.results, task.outputs[output]) - stretch.results.begin();
        if (home >= homes.size()) return Array();
        bool is_vacant = occupants[home] == 0;
        for (size_t i = 0; i < operands.size(); ++i) {
          is_vacant |=
              operands[i].is_at(homes[home]) && operands[i].writable && task.may_replace(i, output);
        }
        return is_vacant ? homes[home] : Array();
      };
      const Arrays outputs = runs_outside(task)           ? emit_outside(task, operands)
                             : task.fusion                ? emit_fusion(task, operands, vacant_home)
                             : task.kind == Task::Window  ? emit_window(task, operands)
                             : task.is_alias()            ? emit_alias(task, operands)
                             : task.node->op == Op::While ? emit_while(task, operands)
                                                          : emit_case(task, operands, vacant_home);
      for (size_t i = 0; i < outputs.size(); ++i) {
        arrays[task.outputs[i].id()] = outputs[i];
        occupy(task.outputs[i], 1);
      }
      for (const ir::Value value : task.released) occupy(value, -1);
    }

    Arrays results;
    for (const ir::Value result : stretch.results) results.push_back(array_of(result));
    return results;
  }

  int operands_;
  kernel::Builder builder_;
  LoopArrays arrays_;
  Array status_;
  JoinedKernel kernel_;
  Reg time_left_;
  double repeats_ = 1;
  // Of one step of the loop that is being emitted, in which a long loop counts as one step.
  double unbroken_ns_ = 0;
};

}  // namespace

std::optional<JoinedKernel> make_loop_kernel(const ScheduledTask& loop) {
  // A scalar would go to a register, and none holds a complex number.
  const auto gives_complex_scalar = [](const ir::Node& node) {
    return std::ranges::any_of(node.shapes, [](const Shape& shape) {
      return is_complex(shape.type) && shape.count() == 1;
    });
  };
  int tasks = 0;
  if (!is_eligible(loop, tasks) || ir::contains(*loop.regions[1].graph, gives_complex_scalar))
    return std::nullopt;
  return Emitter(loop.inputs.size()).emit_loop(loop);
}

JoinedKernel make_bundle_kernel(const ir::Graph& graph, const Bundle& bundle) {
  return Emitter(bundle.inputs.size() + bundle.outputs.size()).emit_bundle(graph, bundle);
}

}  // namespace nybble::schedule
