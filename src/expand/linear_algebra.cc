#include "expand/linear_algebra.h"

#include <algorithm>

#include "expand/function_routine.h"
#include "library/linalg/householder.h"
#include "library/linalg/triangular.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;
using library::Matrix;

// The operands and results of one matrix of a batch.
template <class T>
struct Item {
  const ir::RoutineCall& call;
  int64_t index;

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
    std::copy_n(input(which, rows, columns).data, rows * columns, result.data);
    return result;
  }
  Matrix<T> at(std::byte* data, int64_t rows, int64_t columns) const {
    return {reinterpret_cast<T*>(data) + index * rows * columns, rows, columns, columns};
  }
};

Dims batch_of(Value x) { return Dims(x.dims().begin(), x.dims().end() - 2); }
int64_t rows_of(Value x) { return x.dims()[x.rank() - 2]; }
int64_t columns_of(Value x) { return x.dims().back(); }

void expect_matrices(Value x, std::string_view op, bool square) {
  require(x.rank() >= 2 && is_float(real_type(x.type())),
          "{} takes float or complex matrices, not {}", op, x.shape());
  require(!square || rows_of(x) == columns_of(x), "{} takes square matrices, not {}", op,
          x.shape());
}

Value transposed(Builder& builder, Value x) {
  Dims order = sequence(x.rank());
  std::swap(order[x.rank() - 2], order.back());
  return builder.transpose(x, order);
}

template <class T, class Body>
void run_batch(const ir::RoutineCall& call, int64_t batch, double flops, const Body& body) {
  constexpr double kFlopsPerTask = 2e4;
  // A few large matrices are better served by the threads of their products.
  const int64_t grain = batch < call.pool.threads() ? batch : 1 + kFlopsPerTask / (flops + 100);
  call.pool.parallel_ranges(batch, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(Item<T>{call, index});
  });
}

// Calls `body` with each Item. Narrow floats are computed as f32.
template <class Body>
Values for_each_matrix(Builder& builder, const std::string& name, Values operands,
                       const std::vector<Dims>& result_dims, double flops, const Body& body) {
  const ElementType type = operands[0].type();
  const ElementType wide = is_narrow_float(type) ? ElementType::F32 : type;
  const int64_t batch = product(batch_of(operands[0]));
  std::string text = name;
  for (Value& operand : operands) {
    operand = builder.convert(operand, wide);
    text += " " + to_string(operand.shape());
  }
  const auto run = wide == ElementType::F32   ? run_batch<float, Body>
                   : wide == ElementType::F64 ? run_batch<double, Body>
                   : wide == ElementType::C64 ? run_batch<std::complex<float>, Body>
                                              : run_batch<std::complex<double>, Body>;
  const auto routine = function_routine(
      text, flops * batch, [=](const ir::RoutineCall& call) { run(call, batch, flops, body); });
  std::vector<Shape> shapes;
  shapes.reserve(result_dims.size());
  for (const Dims& dims : result_dims) shapes.push_back({wide, dims});
  Values results = ir::call_routine(builder, routine, operands, shapes);
  for (Value& result : results) result = builder.convert(result, type);
  return results;
}

}  // namespace

Value cholesky(Builder& builder, Value a, bool lower) {
  expect_matrices(a, "cholesky", true);
  const int64_t n = rows_of(a);
  return for_each_matrix(builder, lower ? "cholesky lower" : "cholesky upper", {a}, {a.dims()},
                         1.0 / 3 * n * n * n, [=]<class T>(const Item<T>& item) {
                           const Matrix<T> factor = item.copy_of_input(0, n, n);
                           library::Triangular<T>::cholesky(lower ? factor : factor.transposed(),
                                                            item.call.pool);
                         })[0];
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
  const std::string name =
      fmt::format("triangular_solve left={} lower={} unit={} transpose={}", options.left_side,
                  options.lower, options.unit_diagonal, static_cast<int>(options.transpose));
  const auto solve = [=]<class T>(const Item<T>& item) {
    Matrix<T> triangle = item.input(0, n, n);
    triangle.conjugated = options.transpose == Transpose::Adjoint;
    const Matrix<T> x = item.copy_of_input(1, rows, columns);
    library::Triangular<T>::solve(flipped ? triangle.transposed() : triangle,
                                  options.lower != flipped, options.unit_diagonal,
                                  options.left_side ? x : x.transposed(), item.call.pool);
  };
  return for_each_matrix(builder, name, {a, b}, {b.dims()}, 1.0 * n * rows * columns, solve)[0];
}

Values qr(Builder& builder, Value a) {
  expect_matrices(a, "Qr", false);
  const int64_t rows = rows_of(a);
  const int64_t columns = columns_of(a);
  const int64_t count = std::min(rows, columns);
  const auto factor = [=]<class T>(const Item<T>& item) {
    library::Householder<T>::factor(item.copy_of_input(0, columns, rows).transposed(),
                                    item.output(1, 1, count).data, item.call.pool);
  };
  const Value by_columns = transposed(builder, a);
  const Values results = for_each_matrix(builder, "qr", {by_columns},
                                         {by_columns.dims(), concat(batch_of(a), Dims{count})},
                                         2.0 * rows * columns * count, factor);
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
  const auto expand = [=]<class T>(const Item<T>& item) {
    library::Householder<T>::expand(
        item.input(0, columns, rows).transposed().block(0, 0, rows, count),
        item.input(1, 1, count).data, item.output(0, columns, rows).transposed(), item.call.pool);
  };
  const Value by_columns = transposed(builder, reflectors);
  return transposed(builder,
                    for_each_matrix(builder, "householder_product", {by_columns, scales},
                                    {by_columns.dims()}, 2.0 * rows * columns * count, expand)[0]);
}

}  // namespace nybble::expand
