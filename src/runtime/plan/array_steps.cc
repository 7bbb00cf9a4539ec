// The steps that take and give whole arrays, with no generated code.
#include <algorithm>

#include "ir/core_attrs.h"
#include "ir/routine.h"
#include "runtime/plan/step.h"
#include "runtime/service.h"

namespace nybble::runtime {
namespace {

class AliasStep final : public Step {
 public:
  using Step::Step;

  void run(Frame& frame, const Context& /*context*/) const override {
    for (size_t i = 0; i < slots_.outputs.size(); ++i)
      frame[slots_.outputs[i]] = slots_.take(frame, i);
  }
};

class WindowStep final : public Step {
 public:
  WindowStep(const schedule::ScheduledTask& task, Slots slots)
      : Step(std::move(slots)),
        bits_(bit_width(task.node->shape().type)),
        bytes_(task.node->shape().bytes()) {
    if (task.node->op == ir::Op::View) {
      offset_ = task.node->attrs<ir::ViewAttrs>().offset;
    } else {
      ranges_ = task.node->attrs<ir::GatherAttrs>().ranges;
    }
    for (size_t i = 1; i < task.inputs.size(); ++i) index_types_.push_back(task.inputs[i].type());
  }

  void run(Frame& frame, const Context& /*context*/) const override {
    int64_t offset = offset_;
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const ElementType type = index_types_[i];
      const uint64_t bits =
          read_element(frame[slots_.inputs[1 + i].slot].data(), 0, bit_width(type));
      offset += clamp_index(bits, type, ranges_[i].limit) * ranges_[i].stride;
    }
    frame[slots_.outputs[0]] = frame[slots_.inputs[0].slot].slice(offset * bits_ / 8, bytes_);
  }

 private:
  int bits_;
  int64_t bytes_;
  int64_t offset_ = 0;
  std::vector<ir::IndexRange> ranges_;
  std::vector<ElementType> index_types_;
};

class RoutineStep final : public Step {
 public:
  RoutineStep(const ir::Node& node, Slots slots)
      : Step(std::move(slots)), routine_(node.attrs<ir::RoutineAttrs>().routine) {
    for (const Shape& shape : node.shapes) output_bytes_.push_back(shape.bytes());
  }

  void run(Frame& frame, const Context& context) const override {
    const size_t inputs = slots_.inputs.size();
    const size_t outputs = slots_.outputs.size();
    Addresses addresses(inputs + outputs);
    for (size_t i = 0; i < inputs; ++i) addresses[i] = frame[slots_.inputs[i].slot].data();
    for (size_t i = 0; i < outputs; ++i) {
      addresses[inputs + i] = (frame[slots_.outputs[i]] = allocate_array(output_bytes_[i])).data();
    }
    routine_->run({{addresses.data(), inputs}, {addresses.data() + inputs, outputs}, context.pool});
  }

 private:
  std::shared_ptr<const ir::Routine> routine_;
  std::vector<int64_t> output_bytes_;
};

class ServiceStep final : public Step {
 public:
  ServiceStep(const ir::Node& node, Slots slots)
      : Step(std::move(slots)), service_(bind_service(node)) {}

  void run(Frame& frame, const Context& context) const override {
    std::vector<Memory> operands;
    operands.reserve(slots_.inputs.size());
    for (size_t i = 0; i < slots_.inputs.size(); ++i) operands.push_back(slots_.take(frame, i));
    std::vector<Memory> results = service_(std::move(operands), context.pool, context.launch);
    for (size_t i = 0; i < slots_.outputs.size(); ++i)
      frame[slots_.outputs[i]] = std::move(results.at(i));
  }

 private:
  Service service_;
};

}  // namespace

std::unique_ptr<Step> make_array_step(const schedule::ScheduledTask& task, Slots slots) {
  const ir::Node& node = *task.node;
  if (task.kind == schedule::Task::Window)
    return std::make_unique<WindowStep>(task, std::move(slots));
  if (task.is_alias()) return std::make_unique<AliasStep>(std::move(slots));
  if (node.op == ir::Op::Routine) return std::make_unique<RoutineStep>(node, std::move(slots));
  return std::make_unique<ServiceStep>(node, std::move(slots));
}

}  // namespace nybble::runtime
