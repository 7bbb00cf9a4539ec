#include "reader/import/importer.h"

#include <algorithm>
#include <deque>

#include "reader/import/constraints.h"
#include "reader/import/half_complex.h"
#include "reader/import/quantization.h"
#include "reader/import/shape_operands.h"
#include "reader/import/site.h"
#include "reader/source_lines.h"

namespace nybble::reader {
namespace {

constexpr int kMaxNesting = 250;  // Of calls and regions together.
constexpr int64_t kMaxInlinedOps = 10'000'000;
constexpr int64_t kBeingMeasured = -1;

// An error that already names its op.
class LocatedError : public Error {
  using Error::Error;
};

std::string describe(const Operation& op) {
  std::string text(op.name);
  if (const Attribute* target = op.attributes.find("call_target_name")) {
    text += " " + quoted(target->text);
  }
  return op.location ? fmt::format("{} at {}", text, *op.location) : text;
}

std::vector<std::string_view> callees_of(const Operation& op) {
  if (op.name == "func.call") return {op.attributes.string("callee")};
  if (op.name == "stablehlo.composite") return {op.attributes.string("decomposition")};
  std::vector<std::string_view> names;
  for (const Attribute* name : op.attributes.array("called_computations")) {
    names.push_back(name->as_string());
  }
  return names;
}

// Sets a variable until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, value)) {}
  ~Override() { variable_ = saved_; }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& variable_;
  T saved_;
};

// Whether a region had better compute a value again than take it as a parameter: constants, and
// the few small ops that splats and shapes are made of.
bool is_worth_cloning(ir::Value value, int& budget) {
  constexpr int64_t kSmall = kMaxRank;
  const ir::Node& node = *value.node;
  const bool small = value.count() <= kSmall && (node.kind() == ir::OpKind::Elementwise ||
                                                 node.kind() == ir::OpKind::Movement);
  const bool free = node.op == ir::Op::Constant || node.op == ir::Op::Iota ||
                    node.op == ir::Op::Reshape ||
                    (node.op == ir::Op::View && node.operands[0].count() <= kSmall);
  --budget;
  return (small || free) && budget >= 0 && std::ranges::all_of(node.operands, [&](ir::Value x) {
           return is_worth_cloning(x, budget);
         });
}

ir::Value clone(ir::Builder& builder, ir::Value value) {
  ir::Node draft = *value.node;
  for (ir::Value& operand : draft.operands) operand = clone(builder, operand);
  return builder.add(std::move(draft))[0];
}

}  // namespace

// A graph that is being built. The regions of one op are siblings, and share their captures.
struct Importer::Frame {
  struct Family {
    std::deque<Frame> siblings;
    ir::Values captures;
    std::unordered_map<int, size_t> capture_of_id;
  };

  Frame(Frame* parent, Family* family) : parent(parent), family(family) {}

  // A value of the frame `owner`, as this one sees it.
  ir::Value reach(ir::Value value, const Frame* owner) {
    if (owner == this) return value;
    require(parent != nullptr, "an operand is defined outside its function");
    const ir::Value outer = parent->reach(value, owner);
    if (int budget = 32; is_worth_cloning(outer, budget)) return clone(builder, outer);
    const auto [entry, is_new] = family->capture_of_id.emplace(outer.id(), family->captures.size());
    if (is_new) {
      family->captures.push_back(outer);
      for (Frame& sibling : family->siblings) {
        sibling.captured.push_back(sibling.builder.parameter(outer.shape()));
      }
    }
    return captured[entry->second];
  }

  void add_parameters(const std::vector<Shape>& shapes) {
    for (const Shape& shape : shapes) parameters.push_back(builder.parameter(shape));
  }

  Frame* parent;
  Family* family;
  ir::Builder builder;
  ir::Values parameters;
  ir::Values captured;
};

Importer::Importer(const Module& module, const ImportOptions& options)
    : module_(module), options_(options), bindings_(module.value_types.size()) {
  for (const Operation& op : module.operations()) {
    const std::string_view name = op.attributes.string("sym_name");
    require(name.empty() || symbols_.emplace(name, &op).second, "@{} is defined twice", name);
  }
}

const Operation& Importer::symbol(std::string_view name) const {
  const auto found = symbols_.find(name);
  require(found != symbols_.end(), "@{} is not defined", name);
  return *found->second;
}

// Refuses recursion and runaway inlining before any of it is done.
int64_t Importer::inlined_size(const Operation& op, int depth) {
  require(depth <= kMaxNesting, "calls and regions nest more than {} deep", kMaxNesting);
  int64_t size = 1;
  // Each array of a tuple takes as much room as the result of an op.
  for (const ValueId result : op.results) size += module_.value_types[result]->size.nodes - 1;
  for (const Block& block : op.regions) {
    // A loop's condition is compiled twice: before the loop, and at the end of its body.
    const int copies = op.name == "stablehlo.while" && &block == op.regions.data() ? 2 : 1;
    for (const Operation& inner : block.operations) size += copies * inlined_size(inner, depth + 1);
  }
  for (const std::string_view name : callees_of(op)) {
    const auto callee = symbols_.find(name);
    if (callee == symbols_.end()) continue;
    const auto [entry, is_new] = function_sizes_.emplace(callee->second, kBeingMeasured);
    int64_t& callee_size = entry->second;
    if (is_new) callee_size = inlined_size(*callee->second, depth);
    require(callee_size != kBeingMeasured, "@{} is recursive, which is not supported", name);
    size += callee_size;
  }
  require(size <= kMaxInlinedOps, "the program has more than {} ops once its calls are inlined",
          kMaxInlinedOps);
  return size;
}

ir::Region Importer::import_function(std::string_view name, const std::vector<Shape>& parameters) {
  inlined_size(symbol(name), depth_);
  Frame frame(nullptr, nullptr);
  frame.add_parameters(parameters);
  const Override current(frame_, &frame);
  return frame.builder.finish(inline_call(name, frame.parameters));
}

const Block& Importer::function_body(std::string_view name) const {
  const Operation& function = symbol(name);
  if (function.name.starts_with("vhlo.")) refuse_unknown_op(function, module_);
  require(function.name == "func.func" && function.regions.size() == 1 &&
              !function.regions[0].operations.empty(),
          "@{} is not a function with a body", name);
  return function.regions[0];
}

ir::Values Importer::inline_call(std::string_view name, const ir::Values& arguments) {
  return inline_block(function_body(name), arguments);
}

ir::Values Importer::inline_block(const Block& block, const ir::Values& arguments) {
  require(depth_ < kMaxNesting, "calls and regions nest more than {} deep", kMaxNesting);
  const Override deeper(depth_, depth_ + 1);
  bind(block.arguments, arguments, "argument");
  const ir::Location outer_location = frame_->builder.location();
  const bool is_called_by_user = outer_location && is_users_line(*outer_location);
  for (const Operation& op : block.operations) {
    try {
      if (op.name == "return") {
        require(&op == &block.operations.back(), "more ops follow it");
        frame_->builder.set_location(outer_location);
        return look_up(op.operands);
      }
      // Within a library's function, an op goes by the user's line that called it.
      const bool has_own = op.location && (!is_called_by_user || is_users_line(*op.location));
      frame_->builder.set_location(has_own ? op.location : outer_location);
      import_op(op);
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      throw LocatedError(error.code(), fmt::format("{}: {}", describe(op), error.what()));
    }
  }
  invalid("a function or region does not end with a return");
}

Closure Importer::close(std::span<const Block> blocks, const std::vector<Shape>& parameters) {
  Frame::Family family;
  for (size_t i = 0; i < blocks.size(); ++i) {
    family.siblings.emplace_back(frame_, &family).add_parameters(parameters);
  }
  std::vector<ir::Values> results;
  for (size_t i = 0; i < blocks.size(); ++i) {
    family.siblings[i].builder.set_location(frame_->builder.location());
    const Override current(frame_, &family.siblings[i]);
    results.push_back(inline_block(blocks[i], frame_->parameters));
  }
  Closure closure{{}, std::move(family.captures)};
  for (size_t i = 0; i < blocks.size(); ++i) {
    closure.regions.push_back(family.siblings[i].builder.finish(results[i]));
  }
  return closure;
}

std::vector<const Type*> Importer::argument_types(const Block& block) const {
  return leaves_of(types_of(block.arguments));
}

std::vector<Shape> Importer::argument_shapes(const Block& block) const {
  std::vector<Shape> shapes;
  for (const Type* leaf : argument_types(block)) shapes.push_back(leaf->shape());
  return shapes;
}

ir::Value Importer::constant(const Attribute& elements) {
  ir::Attributes& known = constants_[&elements];
  if (!known) known = ir::ConstantAttrs{elements.stored_elements()};
  const Shape& stored = known.get<ir::ConstantAttrs>().tensor.shape;
  const ir::Value value = frame_->builder.add({ir::Op::Constant, {}, {stored}, known})[0];
  return stored.rank() == 0 ? frame_->builder.broadcast(value, elements.type->dims) : value;
}

std::vector<const Type*> Importer::types_of(const std::vector<ValueId>& ids) const {
  std::vector<const Type*> types(ids.size());
  std::ranges::transform(ids, types.begin(), [&](ValueId id) { return module_.value_types[id]; });
  return types;
}

void Importer::bind(const std::vector<ValueId>& ids, const ir::Values& arrays,
                    std::string_view what) {
  check_types(types_of(ids), arrays, what);
  auto next = arrays.begin();
  for (const ValueId id : ids) {
    const auto end = next + leaf_count(*module_.value_types[id]);
    bindings_[id].arrays.assign(next, end);
    bindings_[id].frame = frame_;
    next = end;
  }
}

ir::Values Importer::look_up(const std::vector<ValueId>& ids) {
  ir::Values arrays;
  arrays.reserve(ids.size());
  for (const ValueId id : ids) {
    const Binding& binding = bindings_[id];
    require(binding.frame != nullptr, "an operand is defined outside its function");
    for (const ir::Value array : binding.arrays) {
      arrays.push_back(frame_->reach(array, binding.frame));
    }
  }
  return arrays;
}

const OpImporter& Importer::importer_of(const Operation& op) const {
  const auto find = [&](std::string_view name) {
    const auto extra = std::ranges::find(options_.extra_importers, name, &OpImporter::name);
    return extra != options_.extra_importers.end() ? &*extra : find_importer(name);
  };
  if (op.attributes.find(kUnknownProperties) != nullptr) refuse_unknown_op(op, module_);
  const OpImporter* row = nullptr;
  if (op.name == "stablehlo.custom_call") {
    row = find(fmt::format("custom_call {}", op.attributes.string("call_target_name")));
    if (row == nullptr) row = find("custom_call *");
  } else if (op.name == "stablehlo.composite") {
    row = find(fmt::format("composite {}", op.attributes.string("name")));
  }
  if (row == nullptr) row = find(op.name);
  if (row == nullptr) refuse_unknown_op(op, module_);
  return *row;
}

void Importer::import_op(const Operation& op) {
  const OpImporter& row = importer_of(op);
  Site site{*this,
            frame_->builder,
            op,
            op.attributes,
            look_up(op.operands),
            leaves_of(types_of(op.operands)),
            leaves_of(types_of(op.results)),
            row.quantized};
  const std::vector<Type> shaped_results = apply_shape_operands(site);
  require(row.operands == kVariadic || site.operands.size() == row.operands,
          "expected {} operands, got {}", row.operands, site.operands.size());
  check_constraints(site);
  if (row.quantized == Quantized::Real) {
    dequantize_operands(site);
    widen_half_complex(site);
  }
  ir::Values results = row.import(site);
  if (row.quantized == Quantized::Moved) expect_same_quantization(site, results[0]);
  if (row.quantized == Quantized::Real) {
    narrow_half_complex(site, results);
    quantize_results(site, results);
  }
  if (!shaped_results.empty()) check_types(site.result_types, results, "result");
  bind(op.results, results, "result");
}

std::vector<const Type*> leaves_of(const std::vector<const Type*>& types) {
  std::vector<const Type*> leaves;
  leaves.reserve(types.size());
  for (const Type* type : types) append_leaves(*type, leaves);
  return leaves;
}

void check_types(const std::vector<const Type*>& types, const ir::Values& arrays,
                 std::string_view what) {
  const std::vector<const Type*> leaves = leaves_of(types);
  require(leaves.size() == arrays.size(), "{} count: {} declared, but there are {}", what,
          leaves.size(), arrays.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    require(leaves[i]->admits(arrays[i].shape()), "{} {} is declared as {}, but is {}", what, i,
            *leaves[i], arrays[i].shape());
    if (leaves[i]->quantization) validate_quantization(*leaves[i], arrays[i].dims());
  }
}

void refuse_unknown_op(const Operation& op, const Module& module) {
  if (module.producer.empty()) {
    unimplemented("{} is not an op of StableHLO {}", op.name, kNewestVersion);
  }
  unimplemented("{} is unknown in this form: {} wrote it, and Nybble knows StableHLO up to {}",
                op.name, module.producer, kNewestVersion);
}

}  // namespace nybble::reader
