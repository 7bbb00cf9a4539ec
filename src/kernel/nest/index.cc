#include "kernel/nest/index.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/arithmetic.h"

namespace nybble::kernel {
namespace {

// index = quotient * divisor + rest, where the quotient takes the terms that divide evenly.
struct Division {
  Index quotient;
  Index rest;
};

Division separate(const Index& index, int64_t divisor) {
  Division parts{{}, {index.constant}};
  for (const Term& term : index.terms) {
    if (term.factor % divisor == 0) {
      parts.quotient.terms.push_back({term.atom, term.factor / divisor});
    } else {
      parts.rest.terms.push_back(term);
    }
  }
  return parts;
}

Index just(size_t atom) { return {0, {{static_cast<int>(atom), 1}}}; }

}  // namespace

Index operator+(const Index& a, const Index& b) {
  Index sum{a.constant + b.constant};
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto next = b.terms.begin();
  for (Term term : a.terms) {
    while (next != b.terms.end() && next->atom < term.atom) sum.terms.push_back(*next++);
    if (next != b.terms.end() && next->atom == term.atom) term.factor += next++->factor;
    if (term.factor != 0) sum.terms.push_back(term);
  }
  sum.terms.insert(sum.terms.end(), next, b.terms.end());
  return sum;
}

Index operator+(Index a, int64_t b) {
  a.constant += b;
  return a;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return {};
  a.constant *= factor;
  for (Term& term : a.terms) term.factor *= factor;
  return a;
}

Index IndexSpace::counter(int axis, int64_t extent, Reg reg) {
  if (extent == 1) return {};
  atoms_.push_back({Atom::Counter, {0, extent - 1}, AxisSet{1} << axis, false, {}, 1, reg});
  return just(atoms_.size() - 1);
}

Index IndexSpace::data(int64_t most, AxisSet axes, Reg reg) {
  if (most == 0) return {};
  atoms_.push_back({Atom::Data, {0, most}, axes, false, {}, 1, reg});
  return just(atoms_.size() - 1);
}

Index IndexSpace::derived(Atom::Kind kind, const Index& operand, int64_t divisor, Range range) {
  for (size_t id = 0; id < atoms_.size(); ++id) {
    const Atom& atom = atoms_[id];
    if (atom.kind == kind && atom.divisor == divisor && atom.operand == operand) return just(id);
  }
  atoms_.push_back(
      {kind, range, axes(operand), kind == Atom::Guarded || is_guarded(operand), operand, divisor});
  return just(atoms_.size() - 1);
}

std::optional<int64_t> IndexSpace::constant_quotient(const Index& index, int64_t divisor) const {
  const auto [least, most] = range(index);
  if (floor_div(least, divisor) != floor_div(most, divisor)) return std::nullopt;
  return floor_div(least, divisor);
}

void IndexSpace::ask_for_splits(const Index& index, int64_t divisor) {
  for (const auto& [id, factor] : index.terms) {
    const Atom& atom = atoms_[id];
    const int64_t inner = divisor / std::abs(factor);
    const int64_t extent = atom.range.most + 1;
    if (atom.kind == Atom::Counter && divisor % factor == 0 && inner < extent &&
        extent % inner == 0) {
      wanted_splits_.push_back({std::countr_zero(atom.axes), inner});
    }
  }
}

Index IndexSpace::divide(const Index& index, int64_t divisor) {
  if (divisor == 1) return index;
  const auto [quotient, rest] = separate(index, divisor);
  if (const std::optional<int64_t> carry = constant_quotient(rest, divisor))
    return quotient + *carry;
  ask_for_splits(rest, divisor);

  // (8i + j) / 32 is i / 4 when j < 8, and so does not vary with j.
  for (const Term& term : rest.terms) {
    const int64_t common = std::gcd(term.factor, divisor);
    if (common == 1) continue;
    const auto [coarse, fine] = separate(rest, common);
    if (const std::optional<int64_t> carry = constant_quotient(fine, common)) {
      return quotient + divide(coarse + *carry, divisor / common);
    }
  }

  // Code divides only what is not negative.
  const auto [least, most] = range(rest);
  const int64_t shift = floor_div(least, divisor);
  const Range quotients{0, floor_div(most, divisor) - shift};
  return quotient + derived(Atom::Quotient, rest + -shift * divisor, divisor, quotients) + shift;
}

Index IndexSpace::modulo(const Index& index, int64_t divisor) {
  const Index rest = separate(index, divisor).rest;
  if (const std::optional<int64_t> carry = constant_quotient(rest, divisor)) {
    return rest + -*carry * divisor;
  }
  ask_for_splits(rest, divisor);

  for (const Term& term : rest.terms) {
    const int64_t common = std::gcd(term.factor, divisor);
    if (common == 1) continue;
    const auto [coarse, fine] = separate(rest, common);
    if (const std::optional<int64_t> carry = constant_quotient(fine, common)) {
      return modulo(coarse + *carry, divisor / common) * common + fine + -*carry * common;
    }
  }

  const int64_t shift = floor_div(range(rest).least, divisor);
  return derived(Atom::Remainder, rest + -shift * divisor, divisor, {0, divisor - 1});
}

Index IndexSpace::guard(const Index& index, int64_t extent) {
  const auto [least, most] = range(index);
  if (least >= 0 && most < extent) return index;
  if (extent == 1) return {};
  return derived(Atom::Guarded, index, extent,
                 {std::max<int64_t>(least, 0), std::min(most, extent - 1)});
}

Range IndexSpace::range(const Index& index) const {
  Range sum{index.constant, index.constant};
  for (const auto& [id, factor] : index.terms) {
    const auto [least, most] = atoms_[id].range;
    sum.least += factor * (factor > 0 ? least : most);
    sum.most += factor * (factor > 0 ? most : least);
  }
  return sum;
}

AxisSet IndexSpace::axes(const Index& index) const {
  AxisSet axes = 0;
  for (const Term& term : index.terms) axes |= atoms_[term.atom].axes;
  return axes;
}

bool IndexSpace::is_guarded(const Index& index) const {
  return std::ranges::any_of(index.terms,
                             [&](const Term& term) { return atoms_[term.atom].guarded; });
}

Index IndexSpace::without_guards(const Index& index) const {
  if (!is_guarded(index)) return index;
  Index plain{index.constant};
  for (const auto& [id, factor] : index.terms) {
    const Atom& atom = atoms_[id];
    plain = plain + (atom.kind == Atom::Guarded ? without_guards(atom.operand) : just(id)) * factor;
  }
  return plain;
}

std::optional<int64_t> IndexSpace::stride(const Index& index, int axis) const {
  int64_t stride = 0;
  for (const auto& [id, factor] : without_guards(index).terms) {
    if ((atoms_[id].axes >> axis & 1) == 0) continue;
    if (atoms_[id].kind != Atom::Counter) return std::nullopt;
    stride += factor;
  }
  return stride;
}

}  // namespace nybble::kernel
