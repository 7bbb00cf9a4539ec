#include "expand/linear_algebra.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "expand/tiny_factorisations.h"
#include "ir/routine.h"
#include "library/linalg/householder.h"
#include "library/linalg/triangular.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;
using library::Matrix;

// The operands and results of some matrices of a batch. Each function gives the first.
template <class T>
struct Items {
  const ir::RoutineCall& call;
  int64_t index;
  int64_t count;

  // The routines only read it.
  Matrix<T> input(int which, int64_t rows, int64_t columns) const {
    return at(const_cast<std::byte*>(call.inputs[which]), rows, columns);
  }
  Matrix<T> output(int which, int64_t rows, int64_t columns) const {
    return at(call.outputs[which], rows, columns);
  }
  // The first result, filled with an operand to be worked on in place.
  Matrix<T> copy_of_input(int which, int64_t rows, int64_t columns) const {
    const Matrix<T> result = output(0, rows, columns);
    std::copy_n(input(which, rows, columns).data, count * rows * columns, result.data);
    return result;
  }
  Matrix<T> at(std::byte* data, int64_t rows, int64_t columns) const {
    return Matrix<T>{reinterpret_cast<T*>(data), rows, columns, columns}.later(index);
  }
};

struct Factorisation {
  std::string name;  // With every parameter.
  int64_t order;
  double flops;                   // For one matrix.
  std::vector<Dims> result_dims;  // The same.
};

template <class T, class Body>
class BatchRoutine final : public ir::Routine {
 public:
  BatchRoutine(Factorisation what, int64_t batch, Body body)
      : what_(std::move(what)), batch_(batch), body_(std::move(body)) {}

  std::string describe() const override { return fmt::format("{} x{}", what_.name, batch_); }
  double flops() const override { return what_.flops * static_cast<double>(batch_); }
  int64_t batch() const override { return batch_; }
  std::shared_ptr<const Routine> with_batch(int64_t parts) const override {
    return std::make_shared<BatchRoutine>(what_, parts, body_);
  }

  void run(const ir::RoutineCall& call) const override {
    if (batch_ == 1) return body_(Items<T>{call, 0, 1});
    constexpr double kFlopsPerTask = 2e4;
    constexpr int64_t kMostLanes = 16;
    const int64_t group = what_.order <= library::kMostSmallOrder ? kMostLanes : 1;
    // A few large matrices are better served by the threads of their products.
    const int64_t grain = batch_ < call.pool.threads()
                              ? batch_
                              : round_up(1 + kFlopsPerTask / (what_.flops + 100), group);
    call.pool.parallel_ranges(batch_, grain, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += group)
        body_(Items<T>{call, begin, std::min(group, end - begin)});
    });
  }

 private:
  Factorisation what_;
  int64_t batch_;
  Body body_;
};

Dims batch_of(Value x) { return Dims(x.dims().begin(), x.dims().end() - 2); }
int64_t rows_of(Value x) { return x.dims()[x.rank() - 2]; }
int64_t columns_of(Value x) { return x.dims().back(); }

Value transposed_if(bool condition, Builder& builder, Value x) {
  return condition ? transposed(builder, x) : x;
}

void expect_matrices(Value x, std::string_view op, bool square) {
  require(x.rank() >= 2 && is_float(real_type(x.type())),
          "{} takes float or complex matrices, not {}", op, x.shape());
  require(!square || rows_of(x) == columns_of(x), "{} takes square matrices, not {}", op,
          x.shape());
}

// Calls `body` with Items. Narrow floats are computed as f32.
template <class Body>
Values for_each_matrix(Builder& builder, Factorisation what, Values operands, const Body& body) {
  const ElementType type = operands[0].type();
  const ElementType wide = is_narrow_float(type) ? ElementType::F32 : type;
  const Dims batch = batch_of(operands[0]);
  for (Value& operand : operands) {
    operand = builder.convert(operand, wide);
    const Dims own(operand.dims().begin() + std::ssize(batch), operand.dims().end());
    what.name += " " + to_string(Shape{wide, own});
  }
  const auto make = [&]<class T>(T /*model*/) -> std::shared_ptr<const ir::Routine> {
    return std::make_shared<BatchRoutine<T, Body>>(what, product(batch), body);
  };
  const auto routine = wide == ElementType::F32   ? make(0.0F)
                       : wide == ElementType::F64 ? make(0.0)
                       : wide == ElementType::C64 ? make(std::complex<float>())
                                                  : make(std::complex<double>());
  std::vector<Shape> shapes;
  shapes.reserve(what.result_dims.size());
  for (const Dims& dims : what.result_dims) shapes.push_back({wide, concat(batch, dims)});
  Values results = ir::call_routine(builder, routine, operands, shapes);
  for (Value& result : results) result = builder.convert(result, type);
  return results;
}

}  // namespace

Value transposed(Builder& builder, Value x) {
  Dims order = sequence(x.rank());
  std::swap(order[x.rank() - 2], order.back());
  return builder.transpose(x, order);
}

Value cholesky(Builder& builder, Value a, bool lower) {
  expect_matrices(a, "cholesky", true);
  if (const Value tiny = tiny_cholesky(builder, transposed_if(!lower, builder, a)))
    return transposed_if(!lower, builder, tiny);
  const int64_t n = rows_of(a);
  const auto factor = [=]<class T>(const Items<T>& items) {
    const Matrix<T> first = items.copy_of_input(0, n, n);
    library::Triangular<T>::cholesky(lower ? first : first.transposed(), items.count,
                                     items.call.pool);
  };
  const std::string name = lower ? "cholesky lower" : "cholesky upper";
  return for_each_matrix(builder, {name, n, 1.0 / 3 * n * n * n, {{n, n}}}, {a}, factor)[0];
}

Value triangular_solve(Builder& builder, Value a, Value b, const TriangularSolve& options) {
  expect_matrices(a, "triangular_solve", true);
  const int64_t n = rows_of(a);
  require(a.type() == b.type() && a.rank() == b.rank() && batch_of(a) == batch_of(b) &&
              (options.left_side ? rows_of(b) : columns_of(b)) == n,
          "triangular_solve cannot divide {} by {} from the {}", b.shape(), a.shape(),
          options.left_side ? "left" : "right");
  const int64_t rows = rows_of(b);
  const int64_t columns = columns_of(b);
  // A solve from the right is the transpose of one from the left.
  const bool flipped = options.left_side == (options.transpose != Transpose::None);
  if (const Value tiny = tiny_solve(builder, transposed_if(flipped, builder, a),
                                    transposed_if(!options.left_side, builder, b),
                                    options.lower != flipped, options.unit_diagonal)) {
    return transposed_if(!options.left_side, builder, tiny);
  }
  const std::string name =
      fmt::format("triangular_solve left={} lower={} unit={} transpose={}", options.left_side,
                  options.lower, options.unit_diagonal, static_cast<int>(options.transpose));
  const auto solve = [=]<class T>(const Items<T>& items) {
    Matrix<T> triangle = items.input(0, n, n);
    triangle.conjugated = options.transpose == Transpose::Adjoint;
    const Matrix<T> x = items.copy_of_input(1, rows, columns);
    library::Triangular<T>::solve({flipped ? triangle.transposed() : triangle,
                                   options.lower != flipped, options.unit_diagonal},
                                  options.left_side ? x : x.transposed(), items.count,
                                  items.call.pool);
  };
  return for_each_matrix(builder, {name, n, 1.0 * n * rows * columns, {{rows, columns}}}, {a, b},
                         solve)[0];
}

Values small_lu(Builder& builder, Value a) {
  const int64_t n = rows_of(a);
  if (n != columns_of(a) || n > library::kMostSmallOrder) return {};
  if (Values tiny = tiny_lu(builder, a); !tiny.empty()) return tiny;
  const int64_t size = library::lu_size(n);
  const auto factor = [=]<class T>(const Items<T>& items) {
    library::small_kernels_here<T>().lu(items.input(0, n, n).data, n, items.output(0, 1, size).data,
                                        items.count);
  };
  const Value all =
      for_each_matrix(builder, {"lu", n, 2.0 / 3 * n * n * n, {{size}}}, {a}, factor)[0];
  const auto part = [&](int64_t first, int64_t end) {
    return builder.slice_axis(all, all.rank() - 1, first, end);
  };
  return {builder.reshape(part(0, n * n), a.dims()),
          builder.convert(part(n * n, size - 1), ElementType::I32),
          builder.convert(part(size - 1, size), ElementType::I32)};
}

Values qr(Builder& builder, Value a) {
  expect_matrices(a, "Qr", false);
  const int64_t rows = rows_of(a);
  const int64_t columns = columns_of(a);
  const int64_t count = std::min(rows, columns);
  const auto factor = [=]<class T>(const Items<T>& items) {
    const Matrix<T> first = items.copy_of_input(0, columns, rows).transposed();
    for (int64_t i = 0; i < items.count; ++i) {
      library::Householder<T>::factor(first.later(i), items.output(1, 1, count).later(i).data,
                                      items.call.pool);
    }
  };
  const Values results = for_each_matrix(
      builder, {"qr", rows, 2.0 * rows * columns * count, {{columns, rows}, {count}}},
      {transposed(builder, a)}, factor);
  return {transposed(builder, results[0]), results[1]};
}

Value householder_product(Builder& builder, Value reflectors, Value scales) {
  expect_matrices(reflectors, "a product of reflections", false);
  const int64_t rows = rows_of(reflectors);
  const int64_t columns = columns_of(reflectors);
  const int64_t count = scales.rank() > 0 ? scales.dims().back() : 0;
  require(scales.shape() == Shape{reflectors.type(), concat(batch_of(reflectors), Dims{count})} &&
              count <= columns && columns <= rows,
          "the reflectors {} and the scales {} do not go together", reflectors.shape(),
          scales.shape());
  const auto expand = [=]<class T>(const Items<T>& items) {
    for (int64_t i = 0; i < items.count; ++i) {
      library::Householder<T>::expand(
          items.input(0, columns, rows).later(i).transposed().block(0, 0, rows, count),
          items.input(1, 1, count).later(i).data,
          items.output(0, columns, rows).later(i).transposed(), items.call.pool);
    }
  };
  const Factorisation what{
      "householder_product", rows, 2.0 * rows * columns * count, {{columns, rows}}};
  return transposed(builder, for_each_matrix(builder, what,
                                             {transposed(builder, reflectors), scales}, expand)[0]);
}

Values reflect(Builder& builder, Value reflectors, Value scales, Value c, bool adjoint) {
  const int64_t rows = rows_of(reflectors);
  const int64_t columns = columns_of(reflectors);
  const int64_t count = scales.rank() > 0 ? scales.dims().back() : 0;
  const int64_t sides = columns_of(c);
  if (scales.shape() != Shape{reflectors.type(), concat(batch_of(reflectors), Dims{count})} ||
      c.shape() != Shape{reflectors.type(), concat(batch_of(reflectors), Dims{rows, sides})} ||
      count > std::min(rows, columns)) {
    return {};
  }
  const auto apply = [=]<class T>(const Items<T>& items) {
    const Matrix<T> first = items.copy_of_input(2, sides, rows).transposed();
    for (int64_t i = 0; i < items.count; ++i) {
      library::Householder<T>::apply(
          items.input(0, columns, rows).later(i).transposed().block(0, 0, rows, count),
          items.input(1, 1, count).later(i).data, adjoint, first.later(i), items.call.pool);
    }
  };
  const Factorisation what{fmt::format("reflect adjoint={}", adjoint),
                           rows,
                           4.0 * rows * sides * count,
                           {{sides, rows}}};
  const Values operands = {transposed(builder, reflectors), scales, transposed(builder, c)};
  return {transposed(builder, for_each_matrix(builder, what, operands, apply)[0])};
}

}  // namespace nybble::expand
