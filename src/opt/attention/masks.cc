#include "opt/attention/masks.h"

#include <algorithm>

#include "ir/match.h"

namespace nybble::opt::attention {
namespace {

using ir::Op;
using Mask = Masks::Mask;

// Leaves room for -10,000 as bf16 rounds it.
constexpr double kRemovedScore = -9000;

bool is(const Term& term, Op op) { return term.kind == Term::Elementwise && term.value.op() == op; }

// Adds the masks that make a term no greater than `limit`.
void collect(const Sweep& sweep, int index, double limit, std::vector<Mask>& masks) {
  const Term& term = sweep.terms[index];
  if (term.kind != Term::Elementwise || !term.is_score) return;
  const auto operand = [&](size_t i) -> const Term& { return sweep.terms[term.operands[i]]; };
  const auto number = [&](size_t i) { return ir::splat_number(operand(i).value); };
  const size_t score = operand(0).is_score ? 0 : 1;
  const bool has_one_score = term.operands.size() == 2 && !operand(1 - score).is_score;
  if (is(term, Op::Convert) && is_float(term.value.type()) && is_float(operand(0).value.type())) {
    collect(sweep, term.operands[0], limit, masks);
  } else if (is(term, Op::Select) && !operand(0).is_score) {
    const size_t kept = operand(1).is_score ? 1 : 2;
    if (!(number(3 - kept).value_or(0) <= limit)) return;
    masks.push_back({kept == 1 ? Mask::IfTrue : Mask::IfFalse, term.operands[0]});
    collect(sweep, term.operands[kept], limit, masks);
  } else if (is(term, Op::Add) && has_one_score) {
    limit = std::min(2 * limit, kRemovingBias);
    masks.push_back({Mask::IfAbove, term.operands[1 - score], limit});
    collect(sweep, term.operands[score], limit, masks);
  } else if (is(term, Op::Subtract) && has_one_score && score == 0) {
    masks.push_back({Mask::IfBelow, term.operands[1], -std::min(2 * limit, kRemovingBias)});
  } else if (has_one_score && (is(term, Op::Multiply) || (is(term, Op::Divide) && score == 0))) {
    const double factor = number(1 - score).value_or(0);
    if (factor > 0 && std::isfinite(factor))
      collect(sweep, term.operands[score], is(term, Op::Divide) ? limit * factor : limit / factor,
              masks);
  }
}

// Whether a term is zero, or false, where the first of `pair` is far below the second.
bool is_zero(const Sweep& sweep, const Term& term, const std::vector<int>& pair,
             const std::vector<bool>& earlier) {
  if (term.kind != Term::Elementwise) return ir::splat_number(term.value) == 0;
  const auto zero = [&](size_t i) { return earlier[term.operands[i]]; };
  const Term& first = sweep.terms[term.operands[0]];
  switch (term.value.op()) {
    case Op::Exp:
      return is(first, Op::Subtract) && first.operands == pair;
    case Op::Equal:
      return std::ranges::is_permutation(term.operands, pair);
    case Op::Multiply:
      return zero(0) || zero(1);
    case Op::Add:
    case Op::Subtract:
      return zero(0) && zero(1);
    case Op::Select:
      return (zero(0) || zero(1)) && zero(2);
    case Op::Divide:
    case Op::Negate:
    case Op::Convert:
      return zero(0) && term.value.type() != ElementType::F8E8M0FNU;
    default:
      return false;
  }
}

}  // namespace

std::vector<const Input*> Masks::inputs(const Sweep& sweep) const {
  std::vector<bool> is_wanted(sweep.terms.size());
  std::vector<const Input*> found;
  for (const Mask& mask : masks) is_wanted[mask.term] = true;
  for (size_t index = is_wanted.size(); index-- > 0;) {
    if (!is_wanted[index]) continue;
    for (const int operand : sweep.terms[index].operands) is_wanted[operand] = true;
    for (const int input : sweep.terms[index].inputs) found.push_back(&sweep.inputs[input]);
  }
  return found;
}

// A bias that is computed from positions, as ALiBi's is, seldom removes anything.
bool Masks::follow_from_positions(const Sweep& sweep) const {
  const auto is_position = [](const Input* input) {
    return input->array.op() == Op::Iota || ir::splat_bits(input->array);
  };
  const auto selects = [](const Mask& mask) {
    return mask.keeps == Mask::IfTrue || mask.keeps == Mask::IfFalse;
  };
  return std::ranges::any_of(masks, selects) && std::ranges::all_of(inputs(sweep), is_position);
}

Masks find_masks(const Sweep& sweep) {
  const auto weight = std::ranges::find(sweep.terms, true, &Term::is_weight);
  if (weight == sweep.terms.end()) return {};
  const Term& shifted = sweep.terms[weight->operands[0]];
  const int scores = shifted.operands[0];
  if (sweep.terms[scores].pass > 0) return {};
  Masks found{{}, shifted.operands[1]};
  std::vector<bool> zeros;
  zeros.reserve(sweep.terms.size());
  for (const Term& term : sweep.terms)
    zeros.push_back(is_zero(sweep, term, shifted.operands, zeros));
  for (const Outlet& outlet : sweep.outlets) {
    const Term& term = sweep.terms[outlet.term];
    if (outlet.term == found.maximum) continue;
    const bool is_reduction = outlet.kind == Outlet::Reduction;
    if (!zeros[is_reduction ? term.operands[0] : outlet.term] ||
        (is_reduction && ir::monoid_of(*term.node().regions[0]) != Op::Add)) {
      return {};
    }
  }
  collect(sweep, scores, kRemovedScore, found.masks);
  std::erase_if(found.masks, [&](const Mask& mask) { return !sweep.terms[mask.term].has_keys; });
  return found;
}

}  // namespace nybble::opt::attention
