#include "expand/tiny_factorisations.h"

#include <utility>

#include "expand/math/expr.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;
using math::Expr;
using math::kNan;

// The ops grow as the cube of these, and so does the time to compile them.
constexpr int64_t kMostCholeskyOrder = 6;
constexpr int64_t kMostSolvedOrder = 6;
constexpr int64_t kMostLuOrder = 4;

bool is_tiny(Value a, int64_t most_order) {
  return (a.type() == ElementType::F32 || a.type() == ElementType::F64) && a.count() > 0 &&
         a.dims().back() <= most_order;
}

Dims batch_of(Value x) { return {x.dims().begin(), x.dims().end() - 2}; }

// Of each matrix: `length` elements that are `step` apart. Without a length, just one.
Expr part_of(Builder& builder, Value matrices, int64_t offset, const Dims& length = {},
             int64_t step = 0) {
  Dims strides = row_major_strides(matrices.dims());
  strides.resize(strides.size() - 2);
  strides.resize(strides.size() + length.size(), step);
  return {&builder, builder.view(matrices, concat(batch_of(matrices), length), strides, offset)};
}

// Along a new axis that follows the batch.
Value stack(Builder& builder, const std::vector<Expr>& parts, int64_t batch_rank) {
  Dims dims = parts[0].value.dims();
  dims.insert(dims.begin() + batch_rank, 1);
  Values values;
  values.reserve(parts.size());
  for (const Expr part : parts) values.push_back(builder.reshape(part.value, dims));
  return builder.concatenate(values, batch_rank);
}

class Square {
 public:
  Square(Builder& builder, Value a) : builder_(builder), whole_(a), order_(a.dims().back()) {
    for (int64_t i = 0; i < order_ * order_; ++i) elements_.push_back(part_of(builder, a, i));
  }

  int64_t order() const { return order_; }
  Expr& operator()(int64_t row, int64_t column) { return elements_[row * order_ + column]; }
  Expr number(ElementType type, double value) const {
    return {&builder_, builder_.splat({type, batch_of(whole_)}, value)};
  }
  Value joined() const {
    return builder_.reshape(stack(builder_, elements_, whole_.rank() - 2), whole_.dims());
  }

 private:
  Builder& builder_;
  Value whole_;
  int64_t order_;
  std::vector<Expr> elements_;
};

// Brings the row with the largest element of column k up, and gives its number, counted from one.
Expr swap_pivot_row(Square& a, int64_t k) {
  Expr largest = abs(a(k, k));
  Expr pivot = a.number(ElementType::I32, static_cast<double>(k + 1));
  for (int64_t i = k + 1; i < a.order(); ++i) {
    const Expr is_larger = abs(a(i, k)) > largest;
    pivot = select(is_larger, i + 1, pivot);
    largest = select(is_larger, abs(a(i, k)), largest);
  }
  for (int64_t i = k + 1; i < a.order(); ++i) {
    const Expr swaps = pivot == i + 1;
    for (int64_t j = 0; j < a.order(); ++j) {
      const Expr top = std::exchange(a(k, j), select(swaps, a(i, j), a(k, j)));
      a(i, j) = select(swaps, top, a(i, j));
    }
  }
  return pivot;
}

}  // namespace

Value tiny_cholesky(Builder& builder, Value matrices) {
  if (!is_tiny(matrices, kMostCholeskyOrder)) return {};
  Square a(builder, matrices);
  const int64_t n = a.order();
  for (int64_t j = 0; j < n; ++j) {
    for (int64_t i = j; i < n; ++i) {
      for (int64_t k = 0; k < j; ++k) a(i, j) = fma(-a(i, k), a(j, k), a(i, j));
    }
    a(j, j) = sqrt(select(a(j, j) > 0, a(j, j), kNan));
    const Expr inverse = 1 / a(j, j);
    for (int64_t i = j + 1; i < n; ++i) {
      a(i, j) = a(i, j) * inverse;
      a(j, i) = a.number(matrices.type(), 0);
    }
  }
  const Expr fails = is_nan(a(n - 1, n - 1));
  for (int64_t i = 0; i < n * n; ++i) a(i / n, i % n) = select(fails, kNan, a(i / n, i % n));
  return a.joined();
}

Value tiny_solve(Builder& builder, Value a, Value b, bool lower, bool unit_diagonal) {
  if (!is_tiny(a, kMostSolvedOrder) || b.count() == 0) return {};
  const int64_t n = a.dims().back();
  const Dims row = {b.dims().back()};
  const auto place = [&](int64_t step) { return lower ? step : n - 1 - step; };
  std::vector<Expr> x(n);
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = place(step);
    x[i] = part_of(builder, b, i * row[0], row, 1);
    for (int64_t k = 0; k < step; ++k)
      x[i] = fma(-x[place(k)], part_of(builder, a, i * n + place(k), row), x[i]);
    if (!unit_diagonal) x[i] = x[i] / part_of(builder, a, i * n + i, row);
  }
  return stack(builder, x, a.rank() - 2);
}

Values tiny_lu(Builder& builder, Value matrices) {
  if (!is_tiny(matrices, kMostLuOrder)) return {};
  Square a(builder, matrices);
  std::vector<Expr> pivots;
  Expr first_zero = a.number(ElementType::I32, 0);
  for (int64_t k = 0; k < a.order(); ++k) {
    pivots.push_back(swap_pivot_row(a, k));
    const Expr is_singular = a(k, k) == 0;
    first_zero = select(is_singular & (first_zero == 0), k + 1, first_zero);
    for (int64_t i = k + 1; i < a.order(); ++i) {
      a(i, k) = select(is_singular, a(i, k), a(i, k) / a(k, k));
      for (int64_t j = k + 1; j < a.order(); ++j) a(i, j) = fma(-a(i, k), a(k, j), a(i, j));
    }
  }
  return {a.joined(), stack(builder, pivots, matrices.rank() - 2), first_zero.value};
}

}  // namespace nybble::expand
