#include "spmd/processes/graph_cutter.h"

#include <algorithm>

#include "spmd/device_body.h"
#include "spmd/propagation/addressing.h"
#include "spmd/tiles.h"

namespace nybble::spmd {

using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using Role = ir::ShardingAttrs::Role;

GraphCutter::GraphCutter(const Context& context, const Scope& scope, ir::Builder& builder)
    : context_(context),
      cluster_(context.cluster),
      scope_(scope),
      builder_(builder),
      arrays_(*scope.graph, builder, cluster_, context.explainer),
      timetable_(*scope.graph, arrays_, [this](const Node& node) { visit(node); }) {}

Cuts GraphCutter::cuts_of(const Scope& scope, Value value) const {
  return cluster_.project(context_.propagated.cuts(scope, value), value.dims());
}

const Layout* GraphCutter::home_of(const Scope& scope, Value value) const {
  return cluster_.spread(value.dims(), cuts_of(scope, value));
}

Share GraphCutter::share(const Node& node) const {
  std::vector<Cuts> homes;
  for (const Value operand : node.operands) homes.push_back(cuts_of(scope_, operand));
  for (const Value result : node.results()) homes.push_back(cuts_of(scope_, result));
  return share_of(node, homes, cluster_);
}

// All are sent before any is waited for.
Values GraphCutter::fetch(std::span<const Value> values, const Layouts& layouts) {
  for (size_t i = 0; i < values.size(); ++i) arrays_.prefetch(values[i], layouts[i]);
  Values own;
  for (size_t i = 0; i < values.size(); ++i) {
    std::ranges::copy(arrays_.fetch(values[i], layouts[i]), std::back_inserter(own));
  }
  return own;
}

void GraphCutter::define(Value value, Holding holding) {
  const bool waits = holding.layout->terms > 1 && holding.reduction == Op::Add &&
                     timetable_.joins_another_sum(value);
  arrays_.put(value, std::move(holding), home_of(value));
  if (!waits) arrays_.send_home(value);
}

void GraphCutter::join(Value value, const Values& tiles, const ir::Sharding& sharding) {
  Holding holding{cluster_.tiles(value.dims(), sharding), {}, value.type(), sharding.reduction};
  holding.own.resize(holding.layout->places_of(cluster_.own_rank()).size());
  const Dims& devices = cluster_.devices_of(cluster_.own_rank());
  for (size_t i = devices.size(); i-- > 0;) {
    const Place place = cluster_.tile_of(value.dims(), sharding, devices[i]);
    holding.own[holding.layout->position_of(place)] = tiles[i];
  }
  // Tiles stay apart, in case they go straight to a per-device body or to the host.
  sharding.unreduced.count > 1 ? define(value, std::move(holding))
                               : arrays_.put(value, std::move(holding));
}

Values GraphCutter::split(Value value, const ir::Sharding& sharding) {
  const ir::Sharding reduced{sharding.dims};
  const Layout* layout = cluster_.tiles(value.dims(), reduced);
  const Values own = arrays_.fetch(value, layout);
  Values tiles;
  for (const int64_t device : cluster_.devices_of(cluster_.own_rank())) {
    const Value tile = own[layout->position_of(cluster_.tile_of(value.dims(), reduced, device))];
    tiles.push_back(sharding.unreduced.part_of(device) == 0 ? tile
                                                            : spare_part(builder_, tile, sharding));
  }
  return tiles;
}

void GraphCutter::run() {
  timetable_.run();
  context_.explainer.serve(nullptr);
}

ir::Region GraphCutter::finish(const Values& results) {
  arrays_.finish();
  return builder_.finish(results);
}

void GraphCutter::visit(const Node& node) {
  if (node.op == Op::Parameter || node.attributes.find<ir::ShardingNoteAttrs>() != nullptr) return;
  if (!node.shapes.empty() && is_made_on_demand(node.result())) return;
  builder_.set_location(node.location);
  context_.explainer.serve(&node);
  if (const auto* mark = node.attributes.find<ir::ShardingAttrs>()) return visit_mark(node, *mark);
  if (const auto* call = node.attributes.find<ir::PerDeviceAttrs>()) {
    return visit_device_body(node, *call->body);
  }
  if (node.op == Op::While || node.op == Op::Case) return visit_control(node);
  if (node.op == Op::Add && arrays_.keep_terms_for(node)) return add_terms(node);
  if (!is_plain_view(node) && node.kind() != ir::OpKind::Elementwise) return visit_shared(node);
  const Value result = node.result();
  const Layout* home = home_of(result);
  arrays_.put(result, {home, arrays_.make(result, home), result.type()});
}

void GraphCutter::visit_mark(const Node& node, const ir::ShardingAttrs& mark) {
  const Value x = node.operands[0];
  const Value result = node.result();
  if (mark.role == Role::Join) return join(result, on_each_device(x), mark.sharding);
  if (mark.role == Role::Split) {
    per_device_[result.id()] = split(x, mark.sharding);
  } else if (per_device_.contains(x.id())) {
    per_device_[result.id()] = per_device_[x.id()];
  } else if (const Layout* home = home_of(result); is_made_on_demand(x)) {
    arrays_.put(result, {home, arrays_.fetch(x, home), x.type()});
  } else if (home == home_of(x)) {
    arrays_.put(result, arrays_.holding(x));
  } else {
    define(result, arrays_.holding(x));
  }
}

Values GraphCutter::on_each_device(Value value) {
  const auto found = per_device_.find(value.id());
  return found != per_device_.end() ? found->second
                                    : split(value, ir::Sharding::replicated(value.rank()));
}

void GraphCutter::visit_device_body(const Node& node, const ir::Graph& body) {
  const int64_t devices = std::ssize(cluster_.devices_of(cluster_.own_rank()));
  std::vector<Values> operands;
  for (const Value operand : node.operands) operands.push_back(on_each_device(operand));
  Node draft{Op::PerDevice};
  draft.attributes = ir::PerDeviceAttrs{flatten_device_body(body, cluster_.grid()), devices};
  for (int64_t device = 0; device < devices; ++device) {
    for (const Values& tiles : operands) draft.operands.push_back(tiles[device]);
    draft.shapes.insert(draft.shapes.end(), node.shapes.begin(), node.shapes.end());
  }
  const Values results = builder_.add(std::move(draft));
  for (size_t i = 0; i < results.size(); ++i) {
    per_device_[node.result(static_cast<int>(i % node.shapes.size())).id()].push_back(results[i]);
  }
  arrays_.tick();
}

ir::Region GraphCutter::cut_region(const Scope& scope, const Layouts& parameters,
                                   const Layouts& results) {
  ir::Builder builder;
  GraphCutter inner(context_, scope, builder);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Value x = scope.graph->parameters[i];
    const Shape own{x.type(), parameters[i]->places[cluster_.own_rank()].box.dims};
    inner.arrays_.put(x, {parameters[i], {builder.parameter(own)}, x.type()});
  }
  inner.run();
  return inner.finish(inner.fetch(scope.graph->results, results));
}

// Conditions and indices are whole on every process, so all take the same path.
void GraphCutter::visit_control(const Node& node) {
  const bool loops = node.op == Op::While;
  const Scope& last = scope_.inner(node, node.regions.size() - 1);
  const Layouts scalar = {cluster_.everywhere({})};
  Layouts parameters;
  for (const Value x : last.graph->parameters) parameters.push_back(home_of(last, x));
  Layouts results;
  for (const Value x : node.results()) results.push_back(loops ? parameters[x.index] : home_of(x));

  Layouts operands = loops ? Layouts() : scalar;
  operands.insert(operands.end(), parameters.begin(), parameters.end());
  Node draft{node.op, fetch(node.operands, operands), node.shapes};
  for (size_t i = 0; i < node.regions.size(); ++i) {
    draft.regions.push_back(
        cut_region(scope_.inner(node, i), parameters, loops && i == 0 ? scalar : results));
  }
  draft.shapes = shapes_of(draft.regions.back()->results);
  const Values own = builder_.add(std::move(draft));
  context_.explainer.serve(&node);
  for (const Value x : node.results()) define(x, {results[x.index], {own[x.index]}, x.type()});
  arrays_.tick();
}

// A sum of sums is reduced once.
void GraphCutter::add_terms(const Node& node) {
  Holding sum = *arrays_.terms_of(node.operands[0]);
  sum.own[0] = builder_.binary(Op::Add, sum.own[0], arrays_.terms_of(node.operands[1])->own[0]);
  define(node.result(), std::move(sum));
}

void GraphCutter::visit_shared(const Node& node) {
  const Share part = share(node);
  context_.explainer.serve(&node, part.lacks_rule);
  const Values operands = fetch(node.operands, part.operands);
  if (is_large_op(node)) prefetch_after(node);
  builder_.set_location(node.location);
  context_.explainer.serve(&node);
  const Values own = part.build ? part.build(builder_, operands) : Values();

  const bool has_terms = !part.results.empty() && part.results[0]->terms > 1;
  const std::optional<Op> reduction = has_terms ? reduction_of(node) : Op::Add;
  if (!reduction) return combine_by_region(node, part, own);
  for (const Value x : node.results()) {
    define(x, {part.results[x.index], own.empty() ? own : Values{own[x.index]},
               has_terms ? term_type(node, x.index) : x.type(), *reduction});
  }
  if (is_large_op(node)) arrays_.tick();
}

// For a reduction with several results, such as argmax.
void GraphCutter::combine_by_region(const Node& node, const Share& share, const Values& own) {
  const Layout* home = home_of(node.result());
  std::vector<Transit> transits;
  for (const Value x : node.results()) {
    const Holding terms{share.results[x.index], {own[x.index]}, x.type()};
    transits.emplace_back(builder_, cluster_, terms, *home);
    context_.explainer.explain(x, *terms.layout, *home, transits.back().incoming());
  }
  std::vector<Values> terms;
  terms.reserve(transits.size());
  for (Transit& transit : transits) terms.push_back(transit.arrive(builder_)[0]);
  Values totals;
  for (size_t term = 0; term < terms[0].size(); ++term) {
    for (const Values& of_result : terms) totals.push_back(of_result[term]);
    if (term > 0) totals = builder_.map(*node.regions[0], totals);
  }
  for (const Value x : node.results()) define(x, {home, {totals[x.index]}, x.type()});
}

// The weights of the next product travel while this one is computed.
void GraphCutter::prefetch_after(const Node& node) {
  const Node* next = timetable_.large_op_after(node);
  if (next == nullptr) return;
  const Share part = share(*next);
  for (size_t i = 0; i < next->operands.size(); ++i) {
    const Value x = next->operands[i];
    if (part.operands[i] == home_of(x) || !timetable_.bring_forward(x)) continue;
    context_.explainer.serve(next, part.lacks_rule);
    arrays_.prefetch(x, part.operands[i]);
  }
}

}  // namespace nybble::spmd
