#include <algorithm>

#include "expand/top_k.h"
#include "ir/sort.h"
#include "reader/import/scalar_regions.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;

// For a comparator that reads arrays from outside: counts the elements that go before each one,
// which takes quadratic time, and sorts by that.
Values sort_by_counting(Builder& builder, const Values& inputs, int64_t axis, const Closure& less) {
  const int rank = inputs[0].rank();
  const Dims pairs = concat(inputs[0].dims(), Dims{inputs[0].dims()[axis]});
  Dims partner_axes = sequence(rank);
  partner_axes[axis] = rank;
  Values forward;
  Values backward;
  for (const Value input : inputs) {
    const Value own = builder.broadcast(input, pairs, sequence(rank));
    const Value partner = builder.broadcast(input, pairs, partner_axes);
    forward.insert(forward.end(), {partner, own});
    backward.insert(backward.end(), {own, partner});
  }
  const Shape counts{ElementType::I32, pairs};
  const Value earlier =
      builder.binary(Op::Less, builder.iota(counts, rank), builder.iota(counts, axis));
  const Value before =
      builder.select(earlier, builder.unary(Op::Not, apply_to_elements(builder, less, backward)[0]),
                     apply_to_elements(builder, less, forward)[0]);
  const Values keyed =
      join(inputs, {builder.reduce(builder.convert(before, counts.type), {rank}, Op::Add)});
  std::vector<Shape> scalars;
  for (const Value value : keyed) scalars.insert(scalars.end(), 2, {value.type(), {}});
  return ir::sort(builder, keyed, axis, ir::make_region(scalars, [](Builder& b, const Values& x) {
                    return Values{b.binary(Op::Less, x[x.size() - 2], x.back())};
                  }));
}

// Scalars from outside travel as further inputs.
Values sort_with_scalars(Builder& builder, Values inputs, int64_t axis, const Closure& less) {
  const size_t own = 2 * inputs.size();
  std::vector<Shape> scalars = ir::shapes_of(less.graph().parameters);
  for (const Value capture : less.captures) {
    inputs.push_back(builder.broadcast(capture, inputs[0].dims()));
  }
  scalars.resize(own);
  for (const Value capture : less.captures) scalars.insert(scalars.end(), 2, capture.shape());
  return ir::sort(builder, inputs, axis, ir::make_region(scalars, [&](Builder& b, const Values& x) {
                    Values arguments(x.begin(), x.begin() + own);
                    for (size_t i = own; i < x.size(); i += 2) arguments.push_back(x[i]);
                    return b.inline_graph(less.graph(), arguments);
                  }));
}

Values import_sort(Site& site) {
  const int rank = site.operand().rank();
  int64_t axis = site.attributes.integer("dimension", -1);
  if (axis < 0) axis += rank;
  validate_axes({&axis, 1}, rank, "the dimension");
  const Closure less = close_scalar_region(site, site.regions(1)[0], 2 * site.operands.size());
  if (less.captures.empty()) return ir::sort(site.builder, site.operands, axis, less.regions[0]);
  require(less.graph().results.size() == 1, "the comparator must return one i1 scalar");
  const bool scalars = std::ranges::all_of(less.captures, [](Value x) { return x.rank() == 0; });
  Values sorted = scalars ? sort_with_scalars(site.builder, site.operands, axis, less)
                          : sort_by_counting(site.builder, site.operands, axis, less);
  sorted.resize(site.operands.size());
  return sorted;
}

// The op has its attributes itself; the composite and the custom call keep them in a dictionary.
const Dictionary& parameters_of(const Site& site) {
  for (const std::string_view name :
       {"composite_attributes", "mhlo.attributes", "mhlo.backend_config", "backend_config"}) {
    const Attribute* found = site.attributes.find(name);
    if (found != nullptr && found->kind == Attribute::Kind::Dictionary) return found->fields;
  }
  return site.attributes;
}

int64_t read_k(const Site& site, std::string_view name, size_t operand) {
  if (site.operands.size() <= operand) return parameters_of(site).integer(name);
  require(site.operand(operand).rank() == 0, "k must be a scalar");
  return constant_integers(site.operand(operand), "k")[0];
}

Values import_top_k(Site& site) {
  const Dictionary& parameters = parameters_of(site);
  return expand::top_k(site.builder, site.operand(), read_k(site, "k", 1),
                       parameters.integer("largest", 1) != 0);
}

// The exact answer meets any recall target. If the caller is to finish the job, the result is
// longer than k, and its declared size says how long.
Values import_approx_top_k(Site& site) {
  Builder& builder = site.builder;
  const size_t count = site.operands.size() / 2;
  const Values inputs = site.operand_range(0, count);
  const int rank = site.operand().rank();
  const int64_t axis = parameters_of(site).integer("reduction_dim");
  validate_axes({&axis, 1}, rank, "reduction_dim");
  const auto callees = site.attributes.array("called_computations");
  require(count > 0 && callees.size() == 1 && site.result_types.size() == count,
          "expected inputs, initial values, a comparator and a result for each input");
  const Dims& declared = site.result_types[0]->dims;
  const int64_t k = declared.size() == rank && declared[axis] != kDynamic
                        ? declared[axis]
                        : read_k(site, "top_k", 2 * count);
  std::vector<Shape> scalars;
  for (const Value input : inputs) scalars.insert(scalars.end(), 2, {input.type(), {}});
  Values results = ir::sort(builder, inputs, axis,
                            site.importer.import_function(callees[0]->as_string(), scalars));
  for (Value& result : results) result = builder.slice_axis(result, axis, 0, k);
  return results;
}

constexpr OpImporter kImporters[] = {
    {"chlo.top_k", 1, import_top_k},
    {"composite chlo.top_k", 1, import_top_k},
    {"custom_call ApproxTopK", kVariadic, import_approx_top_k},
    {"custom_call mhlo.topk", 1, import_top_k},
    {"custom_call stablehlo.dynamic_approx_top_k", kVariadic, import_approx_top_k},
    {"custom_call stablehlo.dynamic_top_k", 2, import_top_k},
    {"stablehlo.sort", kVariadic, import_sort, Quantized::Stored},
};

}  // namespace

OpImporters sorting_importers() { return kImporters; }

}  // namespace nybble::reader
