#include "expand/top_k.h"

#include "expand/sort_keys.h"
#include "ir/routine.h"
#include "library/sort/top_k.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Value;
using enum ElementType;

// Selection wins while k is at most this fraction of a row, and the row fills a few vectors.
constexpr int64_t kSelectedFraction = 8;
constexpr int64_t kMinSelectedLength = 64;

class TopKRoutine final : public ir::Routine {
 public:
  TopKRoutine(const library::TopK& spec, int64_t rows) : spec_(spec), rows_(rows) {}

  std::string describe() const override {
    return fmt::format("top_k {} k={} largest={}", Shape{spec_.type, {rows_, spec_.length}},
                       spec_.k, spec_.largest);
  }
  void run(const ir::RoutineCall& call) const override {
    library::top_k(spec_, call.inputs[0], rows_, reinterpret_cast<int32_t*>(call.outputs[0]),
                   call.pool);
  }
  double flops() const override { return static_cast<double>(rows_ * spec_.length); }
  int64_t batch() const override { return rows_; }
  std::shared_ptr<const Routine> with_batch(int64_t parts) const override {
    return std::make_shared<TopKRoutine>(spec_, parts);
  }

 private:
  library::TopK spec_;
  int64_t rows_;
};

Value select_positions(Builder& builder, Value x, int64_t k, bool largest) {
  if (bit_width(x.type()) < 16) {
    x = total_order_key(builder, x);
    if (bit_width(x.type()) < 16) x = builder.convert(x, I16);
  }
  const library::TopK spec{x.type(), x.dims().back(), k, largest};
  const auto routine = std::make_shared<TopKRoutine>(spec, x.count() / spec.length);
  Shape shape{I32, x.dims()};
  shape.dims.back() = k;
  return ir::call_routine(builder, routine, {x}, {shape})[0];
}

}  // namespace

ir::Values top_k(Builder& builder, Value x, int64_t k, bool largest) {
  require(x.rank() > 0 && !is_complex(x.type()) && x.type() != Token,
          "top_k takes an array of real numbers, not {}", x.shape());
  const int64_t axis = x.rank() - 1;
  const int64_t length = x.dims().back();
  require(k >= 0 && k <= length, "cannot take the top {} of each row of {}", k, x.shape());
  require(length <= INT32_MAX, "top_k of {} elements is past the limit of 2^31 - 1", length);
  if (k == 0 || x.count() == 0) {
    const Value none = builder.slice_axis(x, axis, 0, k);
    return {none, builder.splat({I32, none.dims()}, 0)};
  }
  const Value positions =
      length >= kMinSelectedLength && k * kSelectedFraction <= length
          ? select_positions(builder, x, k, largest)
          : builder.slice_axis(argsort(builder, {{total_order_key(builder, x), largest}}, axis),
                               axis, 0, k);
  return {builder.take_along_axis(x, positions, axis), positions};
}

}  // namespace nybble::expand
