#include "reader/import/entry.h"

#include <algorithm>

#include "reader/import/layouts.h"
#include "reader/import/mesh.h"
#include "reader/import/sharding.h"
#include "reader/import/sharding_syntax.h"
#include "spmd/manual_regions.h"

namespace nybble::reader {
namespace {

// One port for each array within the types.
std::vector<ir::Port> read_ports(const Importer& importer, const ir::Values& arrays,
                                 const std::vector<const Type*>& types,
                                 std::span<const Attribute* const> attributes) {
  std::vector<ir::Port> ports;
  for (size_t i = 0; i < types.size(); ++i) {
    ir::Port port;
    if (i < attributes.size()) {
      const Dictionary& given = attributes[i]->as_dictionary();
      port.donated = given.find("tf.aliasing_output") != nullptr || given.flag("jax.buffer_donor");
      port.memory_kind = given.string("mhlo.memory_kind");
      if (types[i]->kind == Type::Kind::Tensor) {
        const Shape& shape = arrays[ports.size()].shape();
        check_layout_mode(given.string("mhlo.layout_mode"), shape);
        port.sharding = find_sharding(importer, given, shape.rank());
        if (port.sharding && is_manual(given)) {
          unimplemented("an argument or result of the program cannot have a manual sharding");
        }
      }
    }
    for (const Type* leaf : leaves_of({types[i]})) {
      if (leaf->half_part) unimplemented("PJRT has no type for an argument or result of {}", *leaf);
    }
    ports.insert(ports.end(), leaf_count(*types[i]), port);
  }
  return ports;
}

std::vector<ir::Split> read_mesh_axes(const Importer& importer) {
  std::vector<ir::Split> axes;
  for (const Operation& op : importer.module().operations()) {
    if (op.name != "sdy.mesh") continue;
    const Mesh mesh(importer, op.attributes.get("mesh"));
    if (mesh.size() == importer.options().grid.partitions) {
      std::ranges::move(mesh.axes(), std::back_inserter(axes));
    }
  }
  return axes;
}

}  // namespace

const Operation* find_entry_function(const Module& module) {
  std::vector<const Operation*> functions;
  std::vector<const Operation*> visible;
  for (const Operation& op : module.operations()) {
    if (op.name != "func.func") continue;
    if (op.attributes.string("sym_name") == "main") return &op;
    functions.push_back(&op);
    if (op.attributes.string("sym_visibility") != "private") visible.push_back(&op);
  }
  if (functions.size() == 1) return functions[0];
  return visible.size() == 1 ? visible[0] : nullptr;
}

const Operation& entry_function(const Module& module) {
  if (const Operation* function = find_entry_function(module)) return *function;
  for (const Operation& op : module.operations()) {
    if (op.name.starts_with("vhlo.")) refuse_unknown_op(op, module);
  }
  invalid("the program has no function named main");
}

const Type& function_type(const Operation& function) {
  const Type& type = function.attributes.get("function_type").as_type();
  if (type.kind == Type::Kind::Opaque) unimplemented("the type {} is not supported", type);
  require(type.kind == Type::Kind::Function, "a function cannot have the type {}", type);
  return type;
}

ir::Program import_program(const Module& module, const Operation& function,
                           const ImportOptions& options) {
  const Type& type = function_type(function);
  const std::string_view name = function.attributes.string("sym_name");
  std::vector<Shape> parameters = options.argument_shapes;
  if (parameters.empty()) {
    for (const Type* leaf : leaves_of(type.members)) parameters.push_back(leaf->shape());
  }

  ir::Program program;
  program.name = module.root.attributes.string("sym_name");
  if (program.name.empty()) program.name = name;
  options.grid.validate();
  Importer importer(module, options);
  program.main = importer.import_function(name, parameters);
  check_types(type.members, program.main->parameters, "argument");
  check_types(type.results, program.main->results, "the function's result");
  check_entry_layouts(module.root.attributes);
  if (options.grid.partitions > 1 && has_manual_regions(module.root)) {
    program.main = spmd::outline_manual_regions(*program.main);
  }
  if (options.grid.partitions > 1) program.mesh_axes = read_mesh_axes(importer);
  program.parameters = read_ports(importer, program.main->parameters, type.members,
                                  function.attributes.array("arg_attrs"));
  program.results = read_ports(importer, program.main->results, type.results,
                               function.attributes.array("res_attrs"));
  return program;
}

}  // namespace nybble::reader
