#include "fuzz/exercise.h"

#include <algorithm>
#include <random>

#include "base/arithmetic.h"
#include "ir/rewrite.h"
#include "ir/trip_count.h"
#include "pjrt/executable.h"
#include "reader/import/entry.h"
#include "runtime/run_parallel.h"
#include "spmd/place.h"

// A failed allocation is an error that Nybble reports, and no finding.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1"; }

namespace nybble::fuzz {
namespace {

constexpr int64_t kMostTrips = 8;
constexpr int64_t kMostDevices = 8;
constexpr double kMostElements = 1 << 17;
constexpr double kMostFlops = 1 << 22;
constexpr int64_t kMostBytes = 64 << 20;
constexpr std::string_view kOpsThatNeedTheirShape[] = {
    "iota", "reshape", "broadcast_in_dim", "custom_call", "rng", "recv", "infeed", "manual"};

// A loop that never ends is the program's own fault, so loops get a counter that stops them.
std::optional<ir::Values> bound_loop(ir::Builder& builder, const ir::Node& node) {
  if (node.op != ir::Op::While) return std::nullopt;
  if (ir::trip_count(node).value_or(INT64_MAX) <= kMostTrips) return std::nullopt;
  const auto rest = [](const ir::Values& all) { return ir::Values(all.begin() + 1, all.end()); };
  const auto first_invariant = node.operands.begin() + std::ssize(node.shapes);
  ir::Values carried(node.operands.begin(), first_invariant);
  carried.insert(carried.begin(), builder.scalar(ElementType::I32, 0));
  return rest(builder.while_loop(
      carried, {first_invariant, node.operands.end()},
      [&](ir::Builder& inner, const ir::Values& all) {
        const ir::Value most = inner.scalar(ElementType::I32, kMostTrips);
        return inner.binary(ir::Op::And, inner.binary(ir::Op::Less, all[0], most),
                            inner.inline_graph(*node.regions[0], rest(all))[0]);
      },
      [&](ir::Builder& inner, const ir::Values& all) {
        ir::Values next = inner.inline_graph(*node.regions[1], rest(all));
        next.insert(next.begin(),
                    inner.binary(ir::Op::Add, all[0], inner.scalar(ElementType::I32, 1)));
        return next;
      }));
}

// A change to one attribute changes the shapes after it, and their declarations would then have the
// program refused. So this leaves them to be inferred, as tensor<*xf32> does.
void forget_declared_shapes(reader::Module& module, reader::Operation& op) {
  const auto unranked = [&](const reader::Type* type) {
    if (type->kind != reader::Type::Kind::Tensor || type->dims.empty()) return type;
    reader::Type copy = *type;
    copy.ranked = false;
    copy.dims.clear();
    return module.add(std::move(copy));
  };
  const auto forget = [&](const std::vector<reader::ValueId>& ids) {
    for (const reader::ValueId id : ids) module.value_types[id] = unranked(module.value_types[id]);
  };
  const auto names_op = [&](std::string_view part) { return op.name.find(part) != op.name.npos; };
  if (std::ranges::none_of(kOpsThatNeedTheirShape, names_op)) forget(op.results);
  for (auto& [name, value] : op.attributes.entries) {
    if (name != "function_type" || value->kind != reader::Attribute::Kind::Type) continue;
    reader::Type signature = *value->type;
    std::ranges::transform(signature.results, signature.results.begin(), unranked);
    value = module.type_attribute(module.add(std::move(signature)));
  }
  for (reader::Block& block : op.regions) {
    forget(block.arguments);
    for (reader::Operation& inner : block.operations) forget_declared_shapes(module, inner);
  }
}

double elements_touched(const ir::Graph& graph) {
  double count = 0;
  for (const auto& node : graph.nodes) {
    for (const Shape& shape : node->shapes) {
      double size = 1;  // The loops around an empty axis still run.
      for (const int64_t extent : shape.dims) size *= std::max<double>(extent, 1);
      count += size;
    }
    for (const ir::Region& region : node->regions) {
      count += elements_touched(*region) * (node->op == ir::Op::While ? kMostTrips : 1);
    }
  }
  return count;
}

// Half of the elements are small numbers, and the rest any bits at all.
Memory argument_of(const Shape& shape, std::mt19937_64& random) {
  const Tensor tensor = Tensor::zeros(shape);
  for (int64_t i = 0; i < shape.count() * (is_complex(shape.type) ? 2 : 1); ++i) {
    if (random() % 2 == 0) {
      tensor.set_number(i, static_cast<double>(random() % 6));
    } else {
      const int bits = shape.type == ElementType::Bool ? 1 : tensor.part_width();
      tensor.set_bits(i, random() & low_mask(bits));
    }
  }
  return tensor.memory;
}

void run(const pjrt::Compiled& compiled, std::mt19937_64& random) {
  static ThreadPool pool(1);
  std::vector<runtime::DeviceProgram> runs(compiled.options.device_count() /
                                           compiled.devices_per_run);
  for (runtime::DeviceProgram& one : runs) {
    one.executable = &compiled.executable;
    for (const Shape& shape : compiled.executable.parameter_shapes()) {
      one.arguments.push_back(argument_of(shape, random));
    }
  }
  runtime::run_parallel(std::move(runs), {}, pool);
}

Settings random_settings(std::mt19937_64& random) {
  return {.eight_bit_activations = random() % 4 == 0,
          .optimize = random() % 8 != 0,
          .fold = random() % 4 != 0,
          .tier = random() % 6 == 0   ? Tier::Native
                  : random() % 2 == 0 ? Tier::Quick
                                      : Tier::Interpreter};
}

}  // namespace

void allow_refusal(FunctionRef<void()> action) try { action(); } catch (const Error& error) {
  if (error.code() == ErrorCode::Internal) throw;
}

void exercise(std::string_view source, std::string_view compile_options) {
  std::mt19937_64 random(std::hash<std::string_view>()(source));
  guard_arrays(random() % 4 == 0 ? GuardSide::Before : GuardSide::After);
  pjrt::CompileOptions options = pjrt::CompileOptions::parse(compile_options);
  const std::unique_ptr<reader::Module> module = reader::parse_module(source);
  if (random() % 4 != 0) forget_declared_shapes(*module, module->root);
  if (compile_options.empty()) {
    const ir::Grid declared{module->root.attributes.integer("mhlo.num_replicas", 1),
                            module->root.attributes.integer("mhlo.num_partitions", 1)};
    declared.validate();
    options.replicas = static_cast<int>(declared.replicas);
    options.partitions = static_cast<int>(declared.partitions);
    options.device_ids = sequence(options.device_count());
  }
  if (options.device_count() > kMostDevices) return;

  const ir::Grid grid{options.replicas, options.partitions};
  ir::Program program = import_program(*module, reader::entry_function(*module), {.grid = grid});
  program.main = ir::rewrite(*program.main, bound_loop);
  const bool is_small = elements_touched(*program.main) <= kMostElements;
  const pjrt::Compiled compiled(spmd::place(std::move(program), grid), source, std::move(options),
                                grid, "", random_settings(random));
  compiled.executable.to_text();
  if (is_small && compiled.executable.cost().flops <= kMostFlops &&
      compiled.executable.footprint().temporary_bytes <= kMostBytes) {
    run(compiled, random);
  }
}

}  // namespace nybble::fuzz
