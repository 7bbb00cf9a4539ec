#include "runtime/random_graph.h"

#include <algorithm>

#include "ir/builder.h"

namespace nybble::testing {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

class Generator {
 public:
  Generator(std::mt19937_64& random, ir::Builder& builder, Values values, int64_t max_count,
            int depth)
      : random_(random),
        b_(builder),
        values_(std::move(values)),
        max_count_(max_count),
        depth_(depth) {}

  void grow(int64_t steps) {
    for (int64_t i = 0; i < steps; ++i) {
      const Value value = next();
      if (value.count() > 0 && value.count() <= max_count_) values_.push_back(value);
    }
  }

  // Mostly a recent value, so that chains form.
  Value any() {
    return values_[values_.size() - 1 -
                   below(std::min<int64_t>(values_.size(), below(3) > 0 ? 2 : 12))];
  }

  // A value of this shape, made from one that exists.
  Value like(const Shape& shape) {
    for (int attempt = 0; attempt < 4; ++attempt) {
      const Value x = any();
      if (x.count() == shape.count()) return b_.convert(b_.reshape(x, shape.dims), shape.type);
    }
    const Value x = any();
    Dims strides(shape.rank());
    int64_t reach = 0;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      const int64_t stride = below(4) == 0 ? below(3) : reach + 1;
      if (reach + stride * (shape.dims[axis] - 1) >= x.count()) continue;
      strides[axis] = stride;
      reach += stride * (shape.dims[axis] - 1);
    }
    return b_.convert(b_.view(x, shape.dims, strides, below(x.count() - reach)), shape.type);
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  template <class T>
  T one_of(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }
  Dims each_axis(Value x, FunctionRef<int64_t(int64_t size)> choose) {
    Dims chosen = x.dims();
    for (int64_t& size : chosen) size = choose(size);
    return chosen;
  }
  Dims some_axes(Value x) {
    Dims axes = sequence(x.rank());
    std::erase_if(axes, [&](int64_t /*axis*/) { return below(2) == 0; });
    return axes;
  }
  Op monoid() { return one_of({Op::Add, Op::Add, Op::Maximum, Op::Xor}); }
  Values starts(Value x) {
    const bool is_known = below(3) == 0;
    Values indices;
    for (int axis = 0; axis < x.rank(); ++axis) {
      indices.push_back(is_known ? b_.scalar(I32, static_cast<double>(below(2)))
                                 : like({one_of({I32, I4, U4}), {}}));
    }
    return indices;
  }

  Value reshaped(Value x) {
    Dims dims;
    int64_t rest = x.count();
    for (int attempt = 0; attempt < 6; ++attempt) {
      const int64_t size = one_of<int64_t>({1, 2, 3, 4, 5, 8, 16, 32});
      if (rest % size == 0 && dims.size() < 3) rest /= dims.emplace_back(size);
    }
    dims.insert(dims.begin() + below(dims.size() + 1), rest);
    return b_.reshape(x, dims);
  }

  Value indexed(Value x, bool scatters) {
    const int64_t axis = below(x.rank());
    Dims dims = x.dims();
    dims[axis] = 1 + below(12);
    Dims strides = row_major_strides(x.dims());
    const std::vector<ir::IndexRange> ranges = {
        {x.dims()[axis] - 1, std::exchange(strides[axis], 0)}};
    const ElementType type = one_of({I4, U4, I8});
    const Value index =
        below(3) == 0 ? like({type, dims}) : b_.broadcast(like({type, {dims[axis]}}), dims, {axis});
    if (!scatters)
      return b_.add(
          {Op::Gather, {x, index}, {{x.type(), dims}}, ir::GatherAttrs{strides, ranges}})[0];
    ir::Node scatter{Op::Scatter,
                     {x, like({x.type(), dims}), index},
                     {x.shape()},
                     ir::ScatterAttrs{strides, ranges}};
    if (below(3) > 0) scatter.regions = {ir::binary_region(monoid(), x.type())};
    return b_.add(scatter)[0];
  }

  Values nested(ir::Builder& builder, const Values& arguments, const Values& models) {
    Generator inner(random_, builder, arguments, max_count_, depth_ + 1);
    inner.grow(below(6));
    Values results;
    for (const Value model : models) results.push_back(inner.like(model.shape()));
    return results;
  }

  Value control(Value x) {
    const Values carried = {x, any()};
    Values results;
    if (below(3) > 0) {
      results = b_.for_loop(below(12), carried, {any()},
                            [&](ir::Builder& builder, Value counter, Values values) {
                              values.insert(values.begin(), counter);
                              return nested(builder, values, carried);
                            });
    } else {
      ir::Node choice{Op::Case,
                      {b_.convert(like({I2, {}}), I32), carried[0], carried[1]},
                      ir::shapes_of(carried)};
      for (int branch = 0; branch < 2; ++branch) {
        choice.regions.push_back(
            ir::make_region(choice.shapes, [&](ir::Builder& builder, const Values& values) {
              return nested(builder, values, carried);
            }));
      }
      results = b_.add(choice);
    }
    values_.push_back(results[1]);
    return results[0];
  }

  Value next() {
    const Value x = any();
    if (x.rank() == 0) return b_.binary(Op::Add, x, like(x.shape()));
    const int64_t axis = below(x.rank());
    switch (below(22)) {
      case 0:
        return b_.convert(x, one_of({I32, I32, I32, I8, U16, I4, U4, I2, U1}));
      case 1:
        return reshaped(x);
      case 2: {
        Dims order = sequence(x.rank());
        std::ranges::shuffle(order, random_);
        return b_.transpose(x, order);
      }
      case 3: {
        const Dims start =
            each_axis(x, [&](int64_t size) { return below(std::min<int64_t>(size, 3)); });
        return b_.slice(x, start, x.dims(), each_axis(x, [&](int64_t /*size*/) {
                          return one_of<int64_t>({1, 1, 1, 2, 5});
                        }));
      }
      case 4:
        return b_.reverse(x, some_axes(x));
      case 5: {
        const auto edge = [&](int64_t size) { return below(2) * (below(4) - (size > 2 ? 1 : 0)); };
        const Dims low = each_axis(x, edge);
        const Dims high = each_axis(x, edge);
        return b_.pad(x, like({x.type(), {}}), low, high,
                      each_axis(x, [&](int64_t /*size*/) { return below(8) / 7; }));
      }
      case 6: {
        Shape other = x.shape();
        other.dims[axis] = 1 + below(9);
        return b_.concatenate({like(other), x}, axis);
      }
      case 7:
        return b_.reduce(x, some_axes(x), monoid());
      case 8:
        return b_.sum_products(x, like(x.shape()), some_axes(x));
      case 9:
        return b_.add({Op::Cumulate,
                       {x, like({x.type(), {}})},
                       {x.shape()},
                       ir::CumulateAttrs{axis, below(2) == 0},
                       {ir::binary_region(monoid(), x.type())}})[0];
      case 10:
        return b_.dynamic_slice(x, starts(x), each_axis(x, [&](int64_t size) {
                                  return size - below(2) * below(size);
                                }));
      case 11: {
        const Value update = like(
            {x.type(), each_axis(x, [&](int64_t size) { return size - below(2) * below(size); })});
        return b_.dynamic_update_slice(x, update, starts(x));
      }
      case 12:
        return indexed(x, false);
      case 13:
        return indexed(x, true);
      case 19: {
        const Value zeros = b_.splat(x.shape(), 0);
        const Value few =
            like({x.type(), each_axis(x, [&](int64_t size) { return 1 + size / 20; })});
        Dims low = x.dims();
        for (int i = 0; i < x.rank(); ++i) low[i] -= few.dims()[i];
        const Value padded =
            b_.pad(few, b_.scalar(x.type(), 0), low, Dims(x.rank()), Dims(x.rank()));
        return b_.binary(
            Op::Add, x,
            one_of({b_.dynamic_update_slice(zeros, few, starts(x)), indexed(zeros, true), padded}));
      }
      case 14:
        return b_.binary(Op::Add, x, b_.iota(x.shape(), axis));
      case 15:
        return b_.select(b_.binary(Op::Less, x, like(x.shape())), x, b_.splat(x.shape(), 0));
      case 16:
        return depth_ < 2 ? control(x) : x;
      case 17:
      case 18: {
        const Value totals = b_.reduce(x, {axis}, monoid());
        return b_.binary(Op::Subtract, x,
                         b_.broadcast(totals, x.dims(), other_axes(x.rank(), Dims{axis})));
      }
      default:
        return b_.binary(one_of({Op::Add, Op::Multiply, Op::Xor}), x, like(x.shape()));
    }
  }

  std::mt19937_64& random_;
  ir::Builder& b_;
  Values values_;
  int64_t max_count_;
  int depth_;
};

}  // namespace

ir::Region random_graph(std::mt19937_64& random, bool large) {
  const Dims sizes = large ? Dims{3, 16, 37, 64, 100, 256} : Dims{1, 2, 3, 5, 8, 16, 19, 40};
  const int64_t max_count = large ? 200'000 : 3000;
  Dims dims;
  for (int attempt = 0; attempt < (large ? 6 : 3); ++attempt) {
    const int64_t size = sizes[random() % sizes.size()];
    if (product(dims) * size <= max_count) dims.push_back(size);
  }
  const ElementType second = random() % 4 == 0 ? I4 : I32;
  return ir::make_region(
      {{second, dims}, {I32, dims}}, [&](ir::Builder& builder, const Values& parameters) {
        Generator generator(random, builder, parameters, max_count, large ? 2 : 0);
        generator.grow(2 + static_cast<int64_t>(random() % 12));
        return Values{generator.any(), generator.any(), generator.any()};
      });
}

}  // namespace nybble::testing
