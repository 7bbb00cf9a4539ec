#include "spmd/processes/transit.h"

#include <algorithm>

#include "spmd/tiles.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;

// For each box and term, the ranks that hold it.
using Holders = std::map<std::pair<Box, int64_t>, Dims>;

Holders holders_of(const Layout& layout) {
  Holders holders;
  for (const Place& place : layout.places) holders[{place.box, place.term}].push_back(place.rank);
  return holders;
}

// The holders of a box share the work of sending it.
int64_t supplier(const Dims& holders, int64_t rank) {
  return std::ranges::binary_search(holders, rank) ? rank : holders[rank % holders.size()];
}

bool is_at_hand(const Layout& layout, const Place& wanted) {
  int64_t found = 0;
  for (const Place& held : layout.places_of(wanted.rank)) {
    found += intersection(held.box, wanted.box).count();
  }
  return found == wanted.box.count() * layout.terms;
}

Value part_of(Builder& builder, Value held, const Box& held_box, const Box& part) {
  Dims start = part.start;
  for (size_t axis = 0; axis < start.size(); ++axis) start[axis] -= held_box.start[axis];
  return block_of(builder, held, start, part.dims);
}

void send(Builder& builder, const Cluster& cluster, const Holding& from, const Layout& to,
          const Holders& holders, int64_t channel) {
  const int64_t own_rank = cluster.own_rank();
  const std::span<const Place> places = from.layout->places_of(own_rank);
  ir::SendAttrs attrs{channel};
  Values parts;
  for (const Place& wanted : to.places) {
    for (size_t i = 0; i < places.size() && wanted.rank != own_rank; ++i) {
      const Box box = intersection(places[i].box, wanted.box);
      if (box.count() == 0 ||
          supplier(holders.at({places[i].box, places[i].term}), wanted.rank) != own_rank) {
        continue;
      }
      const Value part = part_of(builder, from.own[i], places[i].box, box);
      attrs.operands.push_back(std::ranges::find(parts, part) - parts.begin());
      attrs.targets.push_back(cluster.devices_of(wanted.rank)[0]);
      if (attrs.operands.back() == std::ssize(parts)) parts.push_back(part);
    }
  }
  if (!parts.empty()) builder.add({ir::Op::Collective, parts, {}, std::move(attrs)});
}

bool has_copies(const Layout& layout) { return holders_of(layout).size() < layout.places.size(); }

// The boxes are in order, and make up a larger one.
Value assemble(Builder& builder, std::span<const std::pair<Box, Value>> parts, size_t axis = 0) {
  if (parts.size() == 1) return parts[0].second;
  Values slabs;
  while (!parts.empty()) {
    const auto is_level = [&](const auto& part) {
      return part.first.start[axis] == parts[0].first.start[axis];
    };
    const size_t count = std::ranges::find_if_not(parts, is_level) - parts.begin();
    slabs.push_back(assemble(builder, parts.first(count), axis + 1));
    parts = parts.subspan(count);
  }
  return builder.concatenate(slabs, static_cast<int64_t>(axis));
}

}  // namespace

bool crosses(const Layout& from, const Layout& to) {
  return !std::ranges::all_of(to.places, [&](const Place& x) { return is_at_hand(from, x); });
}

Transit::Transit(Builder& builder, Cluster& cluster, const Holding& from, const Layout& to)
    : to_(&to), own_rank_(cluster.own_rank()), terms_(from.layout->terms), type_(from.type) {
  const Holders holders = holders_of(*from.layout);
  Values own = from.own;
  if (crosses(*from.layout, to)) {
    receive_.channel = cluster.new_channel();
    send(builder, cluster, from, to, holders, receive_.channel);
    // Copies must have the same bits, so what is here is made as opaque as what arrives.
    if (has_copies(to) && !own.empty()) own = builder.add({ir::Op::Barrier, own, shapes_of(own)});
  }
  for (const Place& wanted : to.places_of(own_rank_)) {
    std::vector<Part>& parts = parts_.emplace_back();
    for (const auto& [tile, ranks] : holders) {
      const auto& [held, term] = tile;
      Part part{intersection(held, wanted.box), term};
      if (part.box.count() == 0) continue;
      if (const int64_t rank = supplier(ranks, own_rank_); rank == own_rank_) {
        const Value x = own[from.layout->position_of({rank, held, term})];
        part.value = part_of(builder, x, held, part.box);
      } else {
        receive_.sources.push_back(cluster.devices_of(rank)[0]);
        received_shapes_.push_back({type_, part.box.dims});
      }
      parts.push_back(std::move(part));
    }
  }
}

Traffic Transit::incoming() const {
  Traffic traffic{std::ssize(received_shapes_)};
  for (const Shape& shape : received_shapes_) traffic.bytes += shape.bytes();
  return traffic;
}

std::vector<Values> Transit::arrive(Builder& builder) {
  Values received;
  if (!received_shapes_.empty()) {
    received = builder.add({ir::Op::Collective, {}, received_shapes_, receive_});
  }
  auto next = received.begin();
  std::vector<Values> boxes;
  for (const Place& wanted : to_->places_of(own_rank_)) {
    std::vector<std::vector<std::pair<Box, Value>>> terms(terms_);
    for (const Part& part : parts_[boxes.size()]) {
      terms[part.term].emplace_back(part.box, part.value ? part.value : *next++);
    }
    Values& assembled = boxes.emplace_back();
    for (const auto& parts : terms) {
      assembled.push_back(parts.empty() ? builder.splat_bits({type_, wanted.box.dims}, 0)
                                        : assemble(builder, parts));
    }
  }
  return boxes;
}

}  // namespace nybble::spmd
