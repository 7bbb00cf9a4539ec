// The numbers that go with groups of weights: a weight stands for
// ((value - zero) * scale + bias) * factor. Any of them may be absent. A value may be stored in two
// arrays, and so may a scale or a bias.
#pragma once

#include <cstdint>
#include <string_view>

namespace nybble::library {

// One T for each term: its place in a graph, its layout, its address and so on.
template <class T>
struct Terms {
  T high_bits{};  // Of unsigned values, and unsigned too.
  T zero{};
  T scale{};
  T bias{};
  // Each multiplies whole runs of those.
  T outer_scale{};
  T outer_bias{};
  T group_indices{};  // I32, for the terms that are gathered.
  // Is the same all along the depth, so it can multiply the sums instead. It may be F64.
  T factor{};
};

// What shares one number.
enum class Span : uint8_t { Weight, Group, Line };

struct TermInfo {
  std::string_view name;
  Span span = Span::Group;
  bool is_zero = false;
};

// What a stored code picks from, if anything. The table itself is always of floats.
enum class Table : uint8_t { None, Floats, Bytes };

// Calls visit(info, term...) with each term of every argument, in the order in which they apply.
template <class Visit, class... All>
void for_each_term(Visit visit, All&... all) {
  visit(TermInfo{"high bits", Span::Weight}, all.high_bits...);
  visit(TermInfo{"zero", Span::Group, true}, all.zero...);
  visit(TermInfo{"scale"}, all.scale...);
  visit(TermInfo{"outer scale"}, all.outer_scale...);
  visit(TermInfo{"bias"}, all.bias...);
  visit(TermInfo{"outer bias"}, all.outer_bias...);
  visit(TermInfo{"group indices", Span::Weight}, all.group_indices...);
  visit(TermInfo{"factor", Span::Line}, all.factor...);
}

template <class T>
int count_terms(const Terms<T>& terms) {
  int count = 0;
  for_each_term([&](TermInfo /*info*/, const T& term) { count += term ? 1 : 0; }, terms);
  return count;
}

}  // namespace nybble::library
