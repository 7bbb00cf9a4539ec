#include "cli/programs/interpreter_ops.h"

#include <algorithm>
#include <deque>

#include "cli/programs/tensor_text.h"
#include "ir/routine.h"
#include "reader/import/entry.h"
#include "reader/import/site.h"
#include "runtime/run_parallel.h"

namespace nybble::cli {
namespace {

using reader::Quantized;
using reader::Site;

class Print final : public ir::Routine {
 public:
  explicit Print(Shape shape) : shape_(std::move(shape)) {}

  std::string describe() const override { return "print"; }
  double flops() const override { return 0; }
  bool has_effects() const override { return true; }
  void run(const ir::RoutineCall& call) const override {
    fmt::print("{}\n", tensor_text({shape_, Memory::copy_of(call.inputs[0], shape_.bytes())}));
    *call.outputs[0] = std::byte{1};
  }

 private:
  Shape shape_;
};

ir::Values import_print(Site& site) {
  ir::call_routine(site.builder, std::make_shared<Print>(site.operand().shape()), site.operands,
                   {{ElementType::Bool, {}}});
  return {};
}

// Its inputs are the arguments of each device in turn, and then the infeed.
class RunParallel final : public ir::Routine {
 public:
  std::deque<runtime::Executable> devices;
  std::vector<Shape> infeed;

  std::string describe() const override { return "run_parallel"; }
  double flops() const override { return 0; }
  bool has_effects() const override { return true; }

  void run(const ir::RoutineCall& call) const override {
    auto input = call.inputs.begin();
    const auto take = [&](const Shape& shape) { return Memory::copy_of(*input++, shape.bytes()); };
    std::vector<runtime::DeviceProgram> programs;
    for (const runtime::Executable& device : devices) {
      programs.push_back({&device});
      for (const Shape& shape : device.parameter_shapes()) {
        programs.back().arguments.push_back(take(shape));
      }
    }
    std::vector<Tensor> fed;
    fed.reserve(infeed.size());
    for (const Shape& shape : infeed) fed.push_back({shape, take(shape)});

    const auto results = runtime::run_parallel(std::move(programs), fed, call.pool);
    auto output = call.outputs.begin();
    for (size_t device = 0; device < devices.size(); ++device) {
      const std::vector<Shape>& shapes = devices[device].result_shapes();
      for (size_t i = 0; i < shapes.size(); ++i) {
        std::copy_n(results[device][i].data(), shapes[i].bytes(), *output++);
      }
    }
    **output = std::byte{1};
  }
};

// `programs` names a function for each replica and partition.
ir::Values import_run_parallel(Site& site) {
  const auto replicas = site.attributes.array("programs");
  require(!replicas.empty(), "expected a program to run");
  // The programs get every importer but this one, the first.
  const reader::ImportOptions options{
      .extra_importers = interpreter_importers().subspan(1),
      .grid = {std::ssize(replicas), std::ssize(replicas[0]->as_array())}};
  const auto routine = std::make_shared<RunParallel>();
  std::vector<Shape> parameters;
  std::vector<Shape> results;
  for (const reader::Attribute* replica : replicas) {
    require(replica->as_array().size() == options.grid.partitions, "the replicas differ in size");
    for (const reader::Attribute* name : replica->items) {
      const ir::Program program =
          import_program(site.importer.module(), site.importer.symbol(name->as_string()), options);
      routine->devices.emplace_back(program.main, Settings::from_environment(), program.name);
      for (const ir::Value value : program.main->parameters) parameters.push_back(value.shape());
      for (const ir::Value value : program.main->results) results.push_back(value.shape());
    }
  }
  require(parameters == ir::shapes_of(site.operands),
          "the operands are not the programs' arguments");
  ir::Values fed;
  for (const reader::Attribute* name : site.attributes.array("infeed")) {
    fed = reader::join(fed, site.importer.inline_call(name->as_string(), {}));
  }
  routine->infeed = ir::shapes_of(fed);
  // A routine whose results are all empty would not run.
  results.push_back({ElementType::Bool, {}});
  ir::Values values =
      ir::call_routine(site.builder, routine, reader::join(site.operands, fed), results);
  values.pop_back();
  return values;
}

constexpr reader::OpImporter kImporters[] = {
    {"interpreter.run_parallel", reader::kVariadic, import_run_parallel, Quantized::Stored},
    {"interpreter.print", 1, import_print},
    {"interpreter.probe", 1, reader::import_identity, Quantized::Stored},
};

}  // namespace

reader::OpImporters interpreter_importers() { return kImporters; }

}  // namespace nybble::cli
