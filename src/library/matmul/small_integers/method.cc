#include "library/matmul/small_integers/method.h"

#include <algorithm>
#include <numeric>

#include "base/scalar.h"
#include "library/matmul/dense/dots.h"
#include "library/matmul/dense/tiles.h"
#include "library/matmul/streams/methods.h"

namespace nybble::library {
namespace {

double greatest_magnitude(ElementType type) {
  return std::max(-decode_number(lowest_bits(type), type), decode_number(highest_bits(type), type));
}

class SmallIntegerMethod final : public Method {
 public:
  SmallIntegerMethod(const MatmulSpec& spec, int64_t exact_depth) : exact_depth_(exact_depth) {
    MatmulSpec as_floats = spec;
    as_floats.type = ElementType::F32;
    as_floats.out.column_stride = 1;
    floats_ = tile_method(as_floats);
    std::unique_ptr<Method> dots = dot_method(as_floats);
    if (dots && dots->cycles < floats_->cycles) floats_ = std::move(dots);
    // Streams are planned for one depth, so their parts must be equal.
    as_floats.depth = spec.depth <= exact_depth ? spec.depth : std::gcd(spec.depth, exact_depth);
    as_floats.arithmetic = Arithmetic::Grouped;
    if (std::unique_ptr<Method> streams = stream_method(as_floats);
        streams && as_floats.depth >= 256) {
      streams->cycles *= static_cast<double>(spec.depth) / static_cast<double>(as_floats.depth);
      if (streams->cycles < floats_->cycles) {
        streams->depth_grain = exact_depth_ = as_floats.depth;
        floats_ = std::move(streams);
      }
    }
    name = floats_->name;
    row_grain = floats_->row_grain;
    column_grain = floats_->column_grain;
    depth_grain = floats_->depth_grain;
    least_part_rows = floats_->least_part_rows;
    least_part_columns = floats_->least_part_columns;
    const double each_result = spec.out.column_stride == 1 ? 0.5 : 2;
    // The estimates of the integer methods take no account of their slower multiplies.
    cycles = 0.7 * floats_->cycles + each_result * spec.rows * spec.columns;
  }

  void run(const Task& task) const override {
    run_by_tiles(task, [](Range /*rows*/, Range /*columns*/) {});
  }

  void run_by_tiles(const Task& task, Finished finished) const override {
    const int64_t most_rows = std::min<int64_t>(task.rows.size(), 384);
    const int64_t most_columns = std::max<int64_t>(kSums / most_rows / 256, 1) * 256;
    for_each_scratch_block<float>(task, most_rows, most_columns, [&](Task& part) {
      for (int64_t k = task.depth.begin; k < task.depth.end; k += exact_depth_) {
        part.depth = {0, task.depth.part(k, exact_depth_).size()};
        part.lhs.values.offset = task.lhs.values.offset + k * task.lhs.values.depth_stride;
        part.rhs.values.offset = task.rhs.values.offset + k * task.rhs.values.depth_stride;
        floats_->run(part);
        add_sums(part, task, task.mode_at(k));
      }
      finished(part.rows, part.columns);
    });
  }

 private:
  static constexpr int64_t kSums = 32768;

  static void add_sums(const Task& part, const Task& task, ResultMode mode) {
    const int64_t count = part.columns.size();
    const int64_t stride = task.column_stride;
    for (int64_t i = part.rows.begin; i < part.rows.end; ++i) {
      const float* sums = part.result<float>(i, part.columns.begin);
      uint32_t* results = task.result<uint32_t>(i, part.columns.begin);
      for (int64_t j = 0; j < count; ++j) {
        update<uint32_t>(results[j * stride], static_cast<int32_t>(sums[j]), mode);
      }
    }
  }

  int64_t exact_depth_;
  std::unique_ptr<Method> floats_;
};

}  // namespace

std::unique_ptr<Method> small_integer_method(const MatmulSpec& spec) {
  if (spec.type != ElementType::I32 || bit_width(spec.lhs.type) > 8 ||
      bit_width(spec.rhs.type) > 8) {
    return nullptr;
  }
  const double greatest = greatest_magnitude(spec.lhs.type) * greatest_magnitude(spec.rhs.type);
  const int64_t exact_depth = static_cast<int64_t>(0x1p24 / greatest) / 256 * 256;
  return std::make_unique<SmallIntegerMethod>(spec, exact_depth);
}

}  // namespace nybble::library
