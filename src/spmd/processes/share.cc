#include "spmd/processes/share.h"

#include <algorithm>

#include "ir/custom_call.h"

namespace nybble::spmd {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;

// What one element or multiply-add costs, beside a byte that moves between machines.
constexpr double kBytesPerPoint = 0.05;

bool is_cut(const Cuts& cuts) { return std::ranges::count(cuts, kUncut) < std::ssize(cuts); }

// An op with effects must happen once.
std::optional<int64_t> lone_device(const Node& node) {
  if (const auto* transfer = node.attributes.find<ir::TransferAttrs>()) return transfer->partition;
  const auto* call = node.attributes.find<ir::ForeignCallAttrs>();
  if (call != nullptr && call->partition) return call->partition;
  return node.has_effects || node.op == Op::DeviceId ? std::optional(0) : std::nullopt;
}

// Arrays go on one process, or on all.
Share undivided(const Node& node, Cluster& cluster, std::optional<int64_t> device = {}) {
  const auto layout = [&](const Dims& dims) {
    return device ? cluster.layout({{cluster.rank_of(*device), Box::whole(dims)}})
                  : cluster.everywhere(dims);
  };
  Share share;
  for (const Value operand : node.operands) share.operands.push_back(layout(operand.dims()));
  for (const Shape& shape : node.shapes) share.results.push_back(layout(shape.dims));
  if (device && cluster.rank_of(*device) != cluster.own_rank()) return share;
  share.build = [&node](ir::Builder& builder, const ir::Values& operands) {
    return builder.add({node.op, operands, node.shapes, node.attributes, node.regions});
  };
  return share;
}

// Its arrays have nothing to do with each other, so they may use one mesh axis in different ways.
Share of_barrier(const Node& node, const std::vector<Cuts>& homes, Cluster& cluster) {
  Share share;
  for (const Value x : node.results()) {
    share.results.push_back(cluster.spread(x.dims(), homes[node.operands.size() + x.index]));
  }
  share.operands = share.results;
  share.build = [](ir::Builder& builder, const ir::Values& operands) {
    return builder.add({Op::Barrier, operands, shapes_of(operands)});
  };
  return share;
}

class Division {
 public:
  Division(const Node& node, const Factors& rule, const std::vector<Cuts>& homes, Cluster& cluster)
      : node_(node), rule_(rule), homes_(homes), cluster_(cluster) {
    for (const Factor& factor : rule.factors) sizes_.push_back(factor.size);
  }

  Share cheapest() const {
    const std::vector<Cuts> all = candidates();
    Share best = share(all[0]);
    double least = all.size() > 1 ? cost(all[0], best) : 0;
    for (const Cuts& cuts : std::span(all).subspan(1)) {
      Share other = share(cuts);
      if (const double its_cost = cost(cuts, other); its_cost < least) {
        least = its_cost;
        best = std::move(other);
      }
    }
    best.lacks_rule = lacks_rule();
    return best;
  }

 private:
  bool can_cut(const Dims& factors) const {
    return !factors.empty() && rule_.factors[factors[0]].kind != Factor::Whole;
  }

  bool lacks_rule() const {
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      for (size_t axis = 0; axis < homes_[i].size(); ++axis) {
        if (homes_[i][axis] != kUncut && !can_cut(rule_.arrays[i][axis])) return true;
      }
    }
    return false;
  }

  void try_cut(Cuts& cuts, size_t factor, SplitId cut) const {
    if (cuts[factor] != kUncut || cluster_.splits().count(cut) > sizes_[factor]) return;
    cuts[factor] = cut;
    if (!cluster_.splits().are_independent(cuts)) cuts[factor] = kUncut;
  }

  // Cuts the factors as an array is cut, where they are still free to be.
  void follow(size_t array, Cuts& cuts) const {
    for (size_t axis = 0; axis < homes_[array].size(); ++axis) {
      const Dims& factors = rule_.arrays[array][axis];
      if (can_cut(factors)) try_cut(cuts, factors[0], homes_[array][axis]);
    }
  }

  // The cuts that the op cannot follow go to its longest free factors, as in a sort of columns.
  Cuts with_cuts_moved(Cuts cuts) const {
    for (const SplitId cut : homes_[0]) {
      std::optional<size_t> longest;
      for (size_t i = 0; i < cuts.size(); ++i) {
        if (rule_.factors[i].kind != Factor::Free || cuts[i] != kUncut) continue;
        if (!longest || sizes_[i] > sizes_[*longest]) longest = i;
      }
      if (longest) try_cut(cuts, *longest, cut);
    }
    return cuts;
  }

  // Each array in turn has its way first. Last comes the way of the results alone.
  std::vector<Cuts> candidates() const {
    const size_t operands = node_.operands.size();
    Cuts of_results(sizes_.size());
    for (size_t i = operands; i < homes_.size(); ++i) follow(i, of_results);
    if (node_.kind() == ir::OpKind::Movement && node_.op != Op::Gather) return {of_results};

    std::vector<Cuts> all;
    const auto add = [&](const Cuts& cuts) {
      if (std::ranges::count(all, cuts) == 0) all.push_back(cuts);
    };
    for (size_t first = 0; first < homes_.size(); ++first) {
      Cuts cuts(sizes_.size());
      follow((operands + first) % homes_.size(), cuts);
      for (size_t i = 0; i < homes_.size(); ++i) follow((operands + i) % homes_.size(), cuts);
      add(cuts);
    }
    add(of_results);
    if (lacks_rule()) add(with_cuts_moved(all[0]));
    return all;
  }

  Share share(const Cuts& cuts) const {
    if (!is_cut(cuts)) return undivided(node_, cluster_);
    ir::Split terms;
    for (size_t factor = 0; factor < cuts.size(); ++factor) {
      if (rule_.factors[factor].kind != Factor::Summed) continue;
      terms = terms.then(cluster_.splits()[cuts[factor]]);
    }
    Share share;
    std::vector<std::vector<Place>> operands(node_.operands.size());
    std::vector<std::vector<Place>> results(node_.shapes.size());
    for (int64_t rank = 0; rank < cluster_.size(); ++rank) {
      const int64_t term = terms.part_of(rank);
      LocalOp local =
          local_op(node_, {rule_, cluster_.box_of(sizes_, cuts, rank), terms.count, term});
      for (size_t i = 0; i < operands.size(); ++i) operands[i].push_back({rank, local.operands[i]});
      for (size_t i = 0; i < results.size(); ++i)
        results[i].push_back({rank, local.results[i], term});
      if (rank == cluster_.own_rank()) share.build = std::move(local.build);
    }
    for (auto& places : operands) share.operands.push_back(cluster_.layout(std::move(places)));
    for (auto& places : results) {
      share.results.push_back(cluster_.layout(std::move(places), terms.count));
    }
    return share;
  }

  // The most elements that any process receives. A sum of many terms moves twice its size.
  static double moved(const Layout& from, const Layout& to) {
    int64_t most = 0;
    for (size_t rank = 0; rank < to.places.size(); ++rank) {
      const Box& held = from.places[rank].box;
      const Box& wanted = to.places[rank].box;
      const int64_t directly = wanted.count() * from.terms - intersection(held, wanted).count();
      most = std::max(most, std::min(directly, held.count() + wanted.count()));
    }
    return static_cast<double>(most);
  }

  // A broadcast is made where it is needed, so only its source moves.
  static double bytes_per_element(Value x) {
    const Value stored = x.op() == Op::View ? x.node->operands[0] : x;
    return static_cast<double>(std::min(stored.shape().bytes(), x.shape().bytes())) /
           static_cast<double>(std::max<int64_t>(x.count(), 1));
  }

  double cost(const Cuts& cuts, const Share& share) const {
    double bytes = 0;
    int64_t largest = 0;
    auto home = homes_.begin();
    for (size_t i = 0; i < node_.operands.size(); ++i) {
      const Value x = node_.operands[i];
      bytes +=
          moved(*cluster_.spread(x.dims(), *home++), *share.operands[i]) * bytes_per_element(x);
      largest = std::max(largest, share.operands[i]->places[0].box.count());
    }
    for (const Value x : node_.results()) {
      bytes += moved(*share.results[x.index], *cluster_.spread(x.dims(), *home++)) *
               bytes_per_element(x);
    }
    double points = 1;
    for (const int64_t size : cluster_.box_of(sizes_, cuts, 0).dims) points *= size;
    const bool multiplies = node_.op == Op::Dot || node_.op == Op::Convolution;
    return bytes + kBytesPerPoint * (multiplies ? points : static_cast<double>(largest));
  }

  const Node& node_;
  const Factors& rule_;
  const std::vector<Cuts>& homes_;
  Cluster& cluster_;
  Dims sizes_;
};

}  // namespace

Share share_of(const Node& node, const std::vector<Cuts>& homes, Cluster& cluster) {
  if (const std::optional<int64_t> device = lone_device(node)) {
    return undivided(node, cluster, device);
  }
  if (node.op == Op::Barrier) return of_barrier(node, homes, cluster);
  if (std::ranges::none_of(homes, is_cut)) return undivided(node, cluster);
  if (const std::optional<Factors> rule = factors_of(node)) {
    return Division(node, *rule, homes, cluster).cheapest();
  }
  Share share = undivided(node, cluster);
  share.lacks_rule = true;
  return share;
}

}  // namespace nybble::spmd
