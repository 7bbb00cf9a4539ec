#include "spmd/processes/arrays.h"

#include <algorithm>

#include "spmd/processes/local_op.h"
#include "spmd/propagation/addressing.h"
#include "spmd/propagation/propagate.h"
#include "spmd/tiles.h"

namespace nybble::spmd {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// Below this, the latency of a message costs more than its bytes, and memory is of no concern.
constexpr int64_t kLargeBytes = 128 << 10;
// A gathered array serves the products that follow each other, such as queries, keys and values.
// The backward pass gathers it again, or every layer's weights would be held at once.
constexpr int64_t kTicksToKeepCopies = 3;
constexpr int64_t kTicksToLeaveBurdens = 2;

int64_t bytes_of(const Holding& holding) {
  return Shape{holding.type, holding.layout->places[0].box.dims}.bytes();
}

// Neighbours first, as collectives do.
Value combine(ir::Builder& builder, Values terms, Op reduction) {
  for (size_t step = 1; step < terms.size(); step *= 2) {
    for (size_t i = 0; i + step < terms.size(); i += 2 * step) {
      terms[i] = builder.binary(reduction, terms[i], terms[i + step]);
    }
  }
  return terms[0];
}

// Whether a process holds much less once the array has arrived. A gather leaves it more, and a sum
// of two as much as an array that is simply kept.
bool shrinks(const Holding& holding, const Layout& next) {
  const Layout& layout = *holding.layout;
  const int64_t growth = next.places[0].box.count() - layout.places[0].box.count();
  return bytes_of(holding) >= kLargeBytes && (layout.terms == 2 ? growth < 0 : growth <= 0);
}

}  // namespace

bool is_made_on_demand(Value value) {
  return is_literal(value) ||
         (value.op() == Op::View && value.count() > value.node->operands[0].count());
}

Arrays::Arrays(const ir::Graph& graph, ir::Builder& builder, Cluster& cluster, Explainer& explainer)
    : builder_(builder), cluster_(cluster), explainer_(explainer), slots_(graph.value_count) {}

void Arrays::put(Value value, Holding holding, const Layout* home) {
  slots_[value.id()] = {.holding = std::move(holding), .home = home};
}

// For a large sum that several processes want, each adds a part, and they then swap the parts.
const Layout* Arrays::first_stop(const Holding& holding, const Layout* home) {
  if (holding.layout->terms <= 2 || bytes_of(holding) < kLargeBytes) return home;
  std::map<Box, Dims> groups;
  for (const Place& place : home->places) groups[place.box].push_back(place.rank);
  const auto& [first_box, first_ranks] = *groups.begin();
  const auto is_long = [parts = std::ssize(first_ranks)](int64_t size) { return size >= parts; };
  const size_t axis = std::ranges::find_if(first_box.dims, is_long) - first_box.dims.begin();
  if (axis == first_box.dims.size()) return home;
  std::vector<Place> places;
  for (const auto& [box, ranks] : groups) {
    for (int64_t i = 0; i < std::ssize(ranks); ++i) {
      places.push_back({ranks[i], box});
      places.back().box.keep_part(axis, i, std::ssize(ranks));
    }
  }
  return cluster_.layout(std::move(places));
}

void Arrays::send_home(Value value) {
  Slot& slot = slots_[value.id()];
  if (slot.holding.layout == slot.home) return;
  slot.next = first_stop(slot.holding, slot.home);
  const Transit& transit = slot.transit.emplace(builder_, cluster_, slot.holding, *slot.next);
  if (!crosses(*slot.holding.layout, *slot.next)) return arrive(value);
  explainer_.explain(value, *slot.holding.layout, *slot.next, transit.incoming());
  sent_.push_back(value);
  if (shrinks(slot.holding, *slot.next)) burdens_.push_back({clock_, value, slot.next});
}

void Arrays::arrive(Value value) {
  Slot& slot = slots_[value.id()];
  if (!slot.transit) return;
  Values own;
  for (const Values& terms : slot.transit->arrive(builder_)) {
    own.push_back(builder_.convert(combine(builder_, terms, slot.holding.reduction), value.type()));
  }
  // Or the sum would fuse into its user, and the terms would be held until then.
  if (slot.holding.layout->terms > 1 && shrinks(slot.holding, *slot.next))
    own = builder_.add({Op::Barrier, own, shapes_of(own)});
  slot.holding = {slot.next, std::move(own), value.type()};
  slot.transit.reset();
  send_home(value);
}

const Holding* Arrays::terms_of(Value value) const {
  const Holding& holding = slots_[value.id()].holding;
  return holding.layout != nullptr && holding.layout->terms > 1 && !is_under_way(value) ? &holding
                                                                                        : nullptr;
}

bool Arrays::keep_terms_for(const Node& addition) {
  const Holding* lhs = terms_of(addition.operands[0]);
  const Holding* rhs = terms_of(addition.operands[1]);
  if (lhs != nullptr && rhs != nullptr && lhs->layout == rhs->layout && lhs->type == rhs->type) {
    return true;
  }
  if (lhs != nullptr) send_home(addition.operands[0]);
  if (rhs != nullptr) send_home(addition.operands[1]);
  return false;
}

const Holding& Arrays::holding(Value value) {
  while (is_under_way(value)) arrive(value);
  const Holding& holding = slots_[value.id()].holding;
  if (holding.layout == nullptr) {
    unimplemented("{} differs between devices, but is used as a whole array", value.shape());
  }
  return holding;
}

Arrays::Copy& Arrays::start_copy(Value value, const Layout* layout) {
  const Holding& held = holding(value);
  const auto [entry, is_new] = copies_.try_emplace({value.id(), layout});
  Copy& copy = entry->second;
  const bool is_stale = !copy.transit && clock_ - copy.last_use > kTicksToKeepCopies &&
                        value.shape().bytes() >= kLargeBytes;
  if (is_new || is_stale) {
    const Transit& transit = copy.transit.emplace(builder_, cluster_, held, *layout);
    if (crosses(*held.layout, *layout))
      explainer_.explain(value, *held.layout, *layout, transit.incoming());
  }
  copy.last_use = clock_;
  return copy;
}

void Arrays::finish_copy(Copy& copy) {
  if (!copy.transit) return;
  copy.own.clear();
  for (const Values& terms : copy.transit->arrive(builder_)) copy.own.push_back(terms[0]);
  copy.transit.reset();
}

// The least that must move for the array to be made again where it is wanted.
int64_t Arrays::ingredient_bytes(Value value, int depth) const {
  constexpr int kMostDepth = 8;
  const Node& node = *value.node;
  const int64_t bytes = value.shape().bytes();
  if (is_literal(value)) return 0;
  if (depth == kMostDepth || (node.kind() != ir::OpKind::Elementwise && !is_plain_view(node))) {
    return bytes;
  }
  int64_t total = 0;
  for (size_t i = 0; i < node.operands.size() && total < bytes; ++i) {
    const Value x = node.operands[i];
    total += terms_of(x) != nullptr ? bytes : ingredient_bytes(x, depth + 1);
  }
  return std::min(total, bytes);
}

// Quantised weights travel packed, and are decoded where they are multiplied.
bool Arrays::is_made_for(Value value, const Layout* layout) {
  if (value.count() == 0 || is_made_on_demand(value)) return true;
  const Layout* held = holding(value).layout;
  return held != layout && crosses(*held, *layout) &&
         2 * ingredient_bytes(value, 0) <= value.shape().bytes();
}

void Arrays::prefetch(Value value, const Layout* layout) {
  if (value.count() == 0 || is_literal(value)) return;
  const Node& node = *value.node;
  if (is_made_for(value, layout)) {
    const Layout* theirs = is_plain_view(node) ? source_of_view(node, layout) : layout;
    for (const Value operand : node.operands) prefetch(operand, theirs);
  } else if (holding(value).layout != layout) {
    start_copy(value, layout);
  }
}

Values Arrays::fetch(Value value, const Layout* layout) {
  if (is_made_for(value, layout)) return make(value, layout);
  if (holding(value).layout == layout) return holding(value).own;
  Copy& copy = start_copy(value, layout);
  finish_copy(copy);
  return copy.own;
}

const Layout* Arrays::source_of_view(const Node& node, const Layout* layout) {
  const Value source = node.operands[0];
  if (source.count() == 1) return cluster_.everywhere(source.dims());
  std::vector<Place> places = layout->places;
  for (Place& place : places) place.box = local_view(node, place.box).operands[0];
  return cluster_.layout(std::move(places));
}

Values Arrays::view(const Node& node, const Layout* layout) {
  const Layout* source = source_of_view(node, layout);
  const Values sources = fetch(node.operands[0], source);
  Values own;
  for (const Place& place : layout->places_of(cluster_.own_rank())) {
    const LocalOp local = local_view(node, place.box);
    const size_t position =
        sources.size() == 1 ? 0 : source->position_of({place.rank, local.operands[0]});
    own.push_back(local.build(builder_, {sources[position]})[0]);
  }
  return own;
}

Values Arrays::compute(const Node& node, const Layout* layout) {
  for (const Value operand : node.operands) prefetch(operand, layout);
  std::vector<Values> operands(layout->places_of(cluster_.own_rank()).size());
  for (const Value operand : node.operands) {
    const Values own = fetch(operand, layout);
    for (size_t i = 0; i < own.size(); ++i) operands[i].push_back(own[i]);
  }
  Values own;
  for (const Values& x : operands) {
    own.push_back(
        builder_.add({node.op, x, {{node.shape().type, x[0].dims()}}, node.attributes})[0]);
  }
  return own;
}

Values Arrays::make(Value value, const Layout* layout) {
  const Node& node = *value.node;
  if (value.count() > 0 && is_plain_view(node)) return view(node, layout);
  if (value.count() > 0 && node.kind() == ir::OpKind::Elementwise) return compute(node, layout);
  Values own;
  for (const Place& place : layout->places_of(cluster_.own_rank())) {
    const Shape shape{value.type(), place.box.dims};
    if (shape.count() == 0) {
      own.push_back(builder_.splat_bits(shape, 0));
    } else if (node.op == Op::Iota) {
      const Value counted = builder_.iota(shape, 0);
      const int64_t start = place.box.start[0];
      own.push_back(start == 0
                        ? counted
                        : builder_.binary(Op::Add, counted, builder_.splat_bits(shape, start)));
    } else {
      own.push_back(block_of(builder_, builder_.add(node)[0], place.box.start, shape.dims));
    }
  }
  return own;
}

void Arrays::tick() {
  ++clock_;
  while (!burdens_.empty() && clock_ - burdens_.front().sent > kTicksToLeaveBurdens) {
    const Burden burden = burdens_.front();
    burdens_.pop_front();
    if (slots_[burden.value.id()].next == burden.next) arrive(burden.value);
  }
}

void Arrays::finish() {
  while (!sent_.empty()) {
    for (const Value value : std::exchange(sent_, {})) arrive(value);
  }
  for (auto& [key, copy] : copies_) finish_copy(copy);
}

}  // namespace nybble::spmd
