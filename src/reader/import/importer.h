// Walks the op tree and builds IR. Calls are inlined, tuples flattened and regions closed here;
// what each op means is in the op table.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/function_ref.h"
#include "ir/builder.h"
#include "ir/devices.h"
#include "reader/import/op_table.h"
#include "reader/module.h"
#include "spmd/sharding_host.h"

namespace nybble::reader {

struct ImportOptions {
  // Settles dynamic dimensions. If empty, the declared shapes must be static.
  std::vector<Shape> argument_shapes;
  // These go before the op table.
  OpImporters extra_importers;
  // The devices that will run the program.
  ir::Grid grid;
  const spmd::ShardingHost* host = nullptr;
};

// Regions that see nothing around them. Each takes its own parameters, and then `captures`.
struct Closure {
  std::vector<ir::Region> regions;
  ir::Values captures;

  const ir::Graph& graph() const { return *regions[0]; }
};

class Importer {
 public:
  Importer(const Module& module, const ImportOptions& options);

  const Module& module() const { return module_; }
  const ImportOptions& options() const { return options_; }
  // A function, mesh or other named op of the module.
  const Operation& symbol(std::string_view name) const;

  const Block& function_body(std::string_view name) const;

  // A graph of its own. May be called while another function is being imported.
  ir::Region import_function(std::string_view name, const std::vector<Shape>& parameters);

  // These two add to the graph that is being built, and give what the body returns.
  ir::Values inline_call(std::string_view name, const ir::Values& arguments);
  ir::Values inline_block(const Block& block, const ir::Values& arguments);

  Closure close(std::span<const Block> blocks, const std::vector<Shape>& parameters);
  // Of the arrays within a block's arguments, as declared.
  std::vector<const Type*> argument_types(const Block& block) const;
  std::vector<Shape> argument_shapes(const Block& block) const;

  // The same value for every use, so that a function's constants are decoded once for all calls.
  ir::Value constant(const Attribute& elements);

 private:
  struct Frame;
  struct Binding {
    ir::Values arrays;
    Frame* frame = nullptr;
  };

  std::vector<const Type*> types_of(const std::vector<ValueId>& ids) const;
  void bind(const std::vector<ValueId>& ids, const ir::Values& arrays, std::string_view what);
  ir::Values look_up(const std::vector<ValueId>& ids);
  const OpImporter& importer_of(const Operation& op) const;
  void import_op(const Operation& op);
  int64_t inlined_size(const Operation& op, int depth);

  const Module& module_;
  const ImportOptions& options_;
  std::unordered_map<std::string_view, const Operation*> symbols_;
  std::unordered_map<const Operation*, int64_t> function_sizes_;
  std::unordered_map<const Attribute*, ir::Attributes> constants_;
  std::vector<Binding> bindings_;
  Frame* frame_ = nullptr;
  int depth_ = 0;
};

std::vector<const Type*> leaves_of(const std::vector<const Type*>& types);
// Refuses arrays that are not those of the types. `what` names one of them.
void check_types(const std::vector<const Type*>& types, const ir::Values& arrays,
                 std::string_view what);
[[noreturn]] void refuse_unknown_op(const Operation& op, const Module& module);

}  // namespace nybble::reader
