// The numbers that go with groups of weights: a weight stands for
// ((value - zero) * scale + bias) * factor. Any of them may be absent.
#pragma once

#include <cstdint>
#include <string_view>

namespace nybble::library {

// One T for each term: its place in a graph, its layout, its address and so on.
template <class T>
struct Terms {
  T zero{};
  T scale{};
  T bias{};
  // Is the same all along the depth, so it can multiply the sums instead. It may be F64.
  T factor{};
};

enum class GroupOp : uint8_t { Subtract, Multiply, Add };

struct TermInfo {
  std::string_view name;
  GroupOp op;
  bool varies_along_depth = true;
};

// Calls visit(info, term...) with each term of every argument, in the order in which they apply.
template <class Visit, class... All>
void for_each_term(Visit visit, All&... all) {
  visit(TermInfo{"zero", GroupOp::Subtract}, all.zero...);
  visit(TermInfo{"scale", GroupOp::Multiply}, all.scale...);
  visit(TermInfo{"bias", GroupOp::Add}, all.bias...);
  visit(TermInfo{"factor", GroupOp::Multiply, false}, all.factor...);
}

template <class T>
int count_terms(const Terms<T>& terms) {
  int count = 0;
  for_each_term([&](TermInfo /*info*/, const T& term) { count += term ? 1 : 0; }, terms);
  return count;
}

}  // namespace nybble::library
