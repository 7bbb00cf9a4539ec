#include "cli/programs/run.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "cli/programs/files.h"
#include "cli/programs/interpreter_ops.h"
#include "cli/programs/npy.h"
#include "cli/programs/tensor_text.h"
#include "reader/import/entry.h"
#include "runtime/run_parallel.h"
#include "spmd/partition.h"

namespace nybble::cli {
namespace {

using reader::Attribute;
using reader::Module;
using reader::Operation;

std::string_view name_of(const Operation& function) {
  return function.attributes.string("sym_name");
}

void visit_ops(const Operation& op, FunctionRef<void(const Operation&)> visit) {
  visit(op);
  for (const reader::Block& block : op.regions) {
    for (const Operation& inner : block.operations) visit_ops(inner, visit);
  }
}

bool is_check(const Operation& op) {
  return op.name.starts_with("check.") ||
         op.attributes.string("call_target_name").starts_with("check.");
}

void collect_names(const Attribute& attribute, std::set<std::string_view>& names) {
  if (attribute.kind != Attribute::Kind::Elements) names.insert(attribute.text);
  for (const Attribute* item : attribute.items) collect_names(*item, names);
}

// The entry function, and the self-contained tests: functions with no arguments that nothing refers
// to. Beside a main, only those with checks count.
std::vector<const Operation*> functions_to_run(const Module& module) {
  std::set<std::string_view> referenced;
  visit_ops(module.root, [&](const Operation& op) {
    for (const auto& [name, value] : op.attributes.entries) {
      if (name != "sym_name") collect_names(*value, referenced);
    }
  });
  const Operation* entry = find_entry_function(module);
  std::vector<const Operation*> functions;
  for (const Operation& op : module.operations()) {
    if (op.name != "func.func") continue;
    bool wanted = entry == nullptr;
    visit_ops(op, [&](const Operation& inner) { wanted |= is_check(inner); });
    wanted &= reader::function_type(op).members.empty() && !referenced.contains(name_of(op));
    if (wanted || &op == entry) functions.push_back(&op);
  }
  if (functions.empty() && !module.operations().empty()) return {&entry_function(module)};
  return functions;
}

// Runs a sharded program too, with whole arrays in and out: every partition holds all of them.
std::vector<Memory> run_on_whole_arrays(const ir::Program& program, const ir::Grid& grid,
                                        std::vector<Memory> arguments, const Settings& settings,
                                        ThreadPool& pool) {
  ir::Region graph = program.main;
  if (grid.partitions > 1) {
    const auto replicated = [](const ir::Values& values) {
      std::vector<ir::Sharding> shardings;
      for (const ir::Value value : values) {
        shardings.push_back(ir::Sharding::replicated(value.rank()));
      }
      return shardings;
    };
    graph =
        spmd::partition(*graph, grid, replicated(graph->parameters), replicated(graph->results));
    for (size_t i = 0; arguments.size() < graph->parameters.size(); ++i) {
      arguments.push_back(arguments[i]);
    }
  }
  const runtime::Executable executable(graph, settings, program.name);
  std::vector<runtime::DeviceProgram> devices;
  devices.push_back({&executable, std::move(arguments)});
  return runtime::run_parallel(std::move(devices), {}, pool)[0];
}

class Runner {
 public:
  explicit Runner(const RunOptions& options)
      : options_(options),
        settings_(Settings::from_environment()),
        pool_(settings_.thread_count()) {
    guard_arrays(settings_.guard_pages);
  }

  int run() {
    const std::string file = read_file(options_.file);
    const std::vector<Source> sources = split_programs(file);
    for (const Source& source : sources) {
      attempt(options_.file, [&] {
        const auto module = reader::parse_module(source.text, source.first_line);
        const std::vector<const Operation*> functions = select(*module);
        for (const Operation* function : functions) {
          const std::string name = "@" + std::string(name_of(*function));
          if (sources.size() > 1 || functions.size() > 1) fmt::print("{}\n", name);
          attempt(options_.file + ": " + name, [&] { run_function(*module, *function); });
        }
      });
    }
    require(passed_ + failed_ > 0, "{} has no function {}", options_.file,
            options_.function.empty() ? "to run" : "named " + options_.function);
    if (passed_ + failed_ > 1) fmt::print("{} passed, {} failed\n", passed_, failed_);
    return failed_ == 0 ? 0 : 1;
  }

 private:
  void attempt(const std::string& where, FunctionRef<void()> action) {
    try {
      action();
    } catch (const Error& error) {
      std::fflush(stdout);
      fmt::print(stderr, "nybble: {}: {}\n", where, error.what());
      ++failed_;
    }
  }

  std::vector<const Operation*> select(const Module& module) const {
    if (!options_.function.empty()) {
      for (const Operation& op : module.operations()) {
        if (op.name == "func.func" && name_of(op) == options_.function) return {&op};
      }
      return {};
    }
    if (options_.inputs.empty() && options_.outputs.empty()) return functions_to_run(module);
    if (module.operations().empty()) return {};
    return {&entry_function(module)};
  }

  // One file for each array that the function takes. Tokens need none.
  std::vector<Tensor> read_inputs(const reader::Type& signature) const {
    const std::vector<const reader::Type*> types = reader::leaves_of(signature.members);
    const auto is_array = [](const reader::Type* type) {
      return type->element != ElementType::Token;
    };
    const auto needed = std::ranges::count_if(types, is_array);
    require(needed == std::ssize(options_.inputs),
            "it has the type {}, and so needs {} .npy files, not {}", signature, needed,
            options_.inputs.size());
    std::vector<Tensor> inputs;
    auto path = options_.inputs.begin();
    for (const reader::Type* type : types) {
      if (!is_array(type)) {
        inputs.push_back(Tensor::zeros(type->shape()));
        continue;
      }
      if (type->kind == reader::Type::Kind::Opaque) {
        unimplemented("the type {} is not supported", *type);
      }
      const std::string file = read_file(*path);
      try {
        inputs.push_back(decode_npy(file, type->element));
        require(type->admits(inputs.back().shape), "it holds {}, but the program takes {}",
                inputs.back().shape, *type);
      } catch (const Error& error) {
        invalid("{}: {}", *path, error.what());
      }
      ++path;
    }
    return inputs;
  }

  void run_function(const Module& module, const Operation& function) {
    reader::ImportOptions import{.extra_importers = interpreter_importers()};
    import.grid.partitions = module.root.attributes.integer("mhlo.num_partitions", 1);
    std::vector<Memory> arguments;
    for (Tensor& input : read_inputs(reader::function_type(function))) {
      import.argument_shapes.push_back(input.shape);
      arguments.push_back(std::move(input.memory));
    }
    const ir::Program program = import_program(module, function, import);
    const std::vector<Shape> shapes = ir::shapes_of(program.main->results);
    const bool saves = !options_.outputs.empty();
    require(!saves || options_.outputs.size() == shapes.size(),
            "it has {} results, but --output was given {} times", shapes.size(),
            options_.outputs.size());
    require(!saves || passed_ == 0,
            "it would overwrite the results of another program; choose one with --function");

    const std::vector<Memory> results =
        run_on_whole_arrays(program, import.grid, std::move(arguments), settings_, pool_);
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (saves) {
        write_file(options_.outputs[i], encode_npy({shapes[i], results[i]}));
      } else {
        fmt::print("{}\n", tensor_text({shapes[i], results[i]}));
      }
    }
    ++passed_;
  }

  const RunOptions& options_;
  Settings settings_;
  ThreadPool pool_;
  int passed_ = 0;
  int failed_ = 0;
};

}  // namespace

int run(const RunOptions& options) { return Runner(options).run(); }

}  // namespace nybble::cli
