#include "spmd/propagation/forwards.h"

#include <algorithm>

#include "ir/convolution.h"
#include "ir/devices.h"
#include "ir/dot.h"

namespace nybble::spmd {
namespace {

using ir::Node;
using ir::Op;
using ir::Sharding;
using ir::Split;
using ir::Value;
using Role = ir::ShardingAttrs::Role;

// Gathers cuts for one result. The first cut of a dimension wins, and a mesh axis is used once.
class Inheritance {
 public:
  explicit Inheritance(const Dims& dims)
      : dims_(dims), sharding_(Sharding::replicated(static_cast<int>(dims.size()))) {}

  void take(int64_t axis, const Split& split) {
    if (split.count == 1 || sharding_.dims[axis].count > 1 || dims_[axis] % split.count != 0)
      return;
    sharding_.dims[axis] = split;
    if (!sharding_.is_balanced()) sharding_.dims[axis] = {};
  }

  void take_in_order(const Sharding& from, const Dims& axes, int64_t first_axis = 0) {
    for (const int64_t axis : axes) take(first_axis++, from.dims[axis]);
  }

  // Where the leading dimensions have the same sizes.
  void take_alike(const Sharding& from, const Dims& dims) {
    for (size_t axis = 0; axis < std::min(dims.size(), dims_.size()); ++axis) {
      if (dims[axis] == dims_[axis] || dims.size() == dims_.size()) take(axis, from.dims[axis]);
    }
  }

  // A cut goes to the result dimension that spans the same stretch of the source, or failing that,
  // takes the same steps.
  void take_strided(const Sharding& from, const Dims& dims, const Dims& strides) {
    const Dims dense = row_major_strides(dims);
    for (const bool by_span : {true, false}) {
      for (size_t source = 0; source < dims.size(); ++source) {
        for (size_t axis = 0; axis < dims_.size(); ++axis) {
          const int64_t step = std::abs(strides[axis]);
          if (by_span ? step * dims_[axis] == dense[source] * dims[source]
                      : step == dense[source]) {
            take(axis, from.dims[source]);
          }
        }
      }
    }
  }

  const Sharding& sharding() const { return sharding_; }

 private:
  Dims dims_;
  Sharding sharding_;
};

std::vector<Sharding> propagate_shardings(const ir::Graph& graph,
                                          const std::vector<Sharding>& parameters);

class Propagation {
 public:
  explicit Propagation(const ir::Graph& graph) : shardings_(graph.value_count) {}

  Sharding& of(Value value) { return shardings_[value.id()]; }

  std::vector<Sharding> of_all(std::span<const Value> values) {
    std::vector<Sharding> all;
    for (const Value value : values) all.push_back(of(value));
    return all;
  }

  void visit(const Node& node) {
    std::vector<std::vector<Sharding>> of_regions;
    if (node.op == Op::While) {
      of_regions = {of_all(node.operands),
                    propagate_shardings(*node.regions[1], of_all(node.operands))};
    }
    for (size_t i = 0; node.op == Op::Case && i < node.regions.size(); ++i) {
      of_regions.push_back(
          propagate_shardings(*node.regions[i], of_all(std::span(node.operands).subspan(1))));
    }
    if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
      of_regions = {propagate_shardings(*call->body, of_all(node.operands))};
    }
    for (const Value result : node.results()) {
      Inheritance heir(result.dims());
      if (!of_regions.empty()) {
        for (const auto& all : of_regions) heir.take_alike(all[result.index], result.dims());
      } else {
        inherit(node, heir);
      }
      of(result) = heir.sharding();
    }
  }

 private:
  void inherit(const Node& node, Inheritance& heir) {
    if (node.operands.empty()) return;
    const Value first = node.operands[0];
    if (const auto* mark = node.attributes.find<ir::ShardingAttrs>()) {
      return inherit_mark(*mark, first, heir);
    }
    switch (node.op) {
      case Op::Reshape:
        return heir.take_strided(of(first), first.dims(), row_major_strides(node.shape().dims));
      case Op::View:
        return heir.take_strided(of(first), first.dims(), node.attrs<ir::ViewAttrs>().strides);
      case Op::Gather:
        for (const Value index : std::span(node.operands).subspan(1)) {
          heir.take_alike(of(index), index.dims());
        }
        return heir.take_strided(of(first), first.dims(), node.attrs<ir::GatherAttrs>().strides);
      case Op::Scatter:
        return heir.take_alike(of(first), first.dims());
      case Op::Reduce:
      case Op::SumProducts:
        return heir.take_in_order(of(first),
                                  other_axes(first.rank(), node.attrs<ir::ReduceAttrs>().axes));
      case Op::Dot:
        return inherit_dot(node.attrs<ir::DotAttrs>(), first, node.operands[1], heir);
      case Op::Convolution: {
        const auto& attrs = node.attrs<ir::ConvolutionAttrs>();
        heir.take(attrs.result_axes[0], of(first).dims[attrs.lhs_axes[0]]);
        return heir.take(attrs.result_axes[1], of(node.operands[1]).dims[attrs.rhs_axes[0]]);
      }
      default:
        for (const Value operand : node.operands) heir.take_alike(of(operand), operand.dims());
    }
  }

  // Within a per-device body, only the cuts along automatic mesh axes are followed.
  void inherit_mark(const ir::ShardingAttrs& mark, Value x, Inheritance& heir) {
    if (mark.role == Role::Split) return;
    heir.take_alike(mark.sharding, x.dims());
    if (mark.role == Role::Join) return heir.take_alike(of(x), x.dims());
    for (const int64_t axis : mark.open_axes) heir.take(axis, of(x).dims[axis]);
  }

  void inherit_dot(const ir::DotAttrs& attrs, Value lhs, Value rhs, Inheritance& heir) {
    const Dims rows = other_axes(lhs.rank(), concat(attrs.lhs_batch, attrs.lhs_contracting));
    const Dims columns = other_axes(rhs.rank(), concat(attrs.rhs_batch, attrs.rhs_contracting));
    heir.take_in_order(of(lhs), concat(attrs.lhs_batch, rows));
    heir.take_in_order(of(rhs), attrs.rhs_batch);
    heir.take_in_order(of(rhs), columns, std::ssize(attrs.lhs_batch) + std::ssize(rows));
  }

  std::vector<Sharding> shardings_;
};

std::vector<Sharding> propagate_shardings(const ir::Graph& graph,
                                          const std::vector<Sharding>& parameters) {
  Propagation propagation(graph);
  for (size_t i = 0; i < parameters.size(); ++i)
    propagation.of(graph.parameters[i]) = parameters[i];
  for (const auto& node : graph.nodes) {
    if (node->op != Op::Parameter) propagation.visit(*node);
  }
  return propagation.of_all(graph.results);
}

}  // namespace

void shard_results_forwards(ir::Program& program) {
  std::vector<Sharding> parameters;
  for (const Value x : program.main->parameters) {
    const ir::Port& port = program.parameters[parameters.size()];
    parameters.push_back(port.sharding.value_or(Sharding::replicated(x.rank())));
  }
  const std::vector<Sharding> results = propagate_shardings(*program.main, parameters);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!program.results[i].sharding) program.results[i].sharding = results[i];
  }
}

}  // namespace nybble::spmd
