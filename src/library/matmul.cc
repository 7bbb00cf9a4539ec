#include "library/matmul.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "library/matmul/method.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// The least work that pays for handing it to another thread.
constexpr double kTaskCycles = 4000;
// A thread that falls behind can give away all but one of its tasks.
constexpr int64_t kTasksPerThread = 8;
// One thread adds them all up.
constexpr int64_t kMostPartialSums = 1 << 17;
// A core reads about this many bytes a cycle from beyond its own caches.
constexpr double kBytesPerCycle = 12;

std::string describe_layout(const MatrixLayout& layout) {
  return fmt::format("{}@{}{}[{},{}]", layout.type, layout.offset, layout.batch_strides,
                     layout.stride, layout.depth_stride);
}

std::string describe_operand(const MatrixLayout& layout, const Quantization& quantization) {
  std::string text = describe_layout(layout) + (quantization.has_table ? " in a table" : "");
  for (const auto& [sign, groups] : {std::pair('-', &quantization.zero),
                                     {'*', &quantization.scale},
                                     {'+', &quantization.bias}}) {
    if (!*groups) continue;
    text += fmt::format(" {} {} per {}x{}", sign, describe_layout((*groups)->layout),
                        (*groups)->group, (*groups)->depth_group);
  }
  return text;
}

// The stride of an axis of one element is free. Make it the one that suits the methods.
MatmulSpec normalized(MatmulSpec spec) {
  if (spec.columns == 1) spec.out.column_stride = 1;
  if (spec.rows == 1) spec.out.row_stride = 1;
  return spec;
}

MatmulSpec swapped(MatmulSpec spec) {
  std::swap(spec.rows, spec.columns);
  std::swap(spec.lhs, spec.rhs);
  std::swap(spec.lhs_quantization, spec.rhs_quantization);
  std::swap(spec.out.row_stride, spec.out.column_stride);
  return spec;
}

std::unique_ptr<Method> cheapest_method(const MatmulSpec& spec) {
  std::unique_ptr<Method> best = tile_method(spec);
  for (const auto make :
       {dot_method, small_integer_method, stream_method, crossed_group_method, byte_tile_method}) {
    std::unique_ptr<Method> other = make(spec);
    if (other && other->cycles < best->cycles) best = std::move(other);
  }
  return best;
}

// Part `index` of `parts` nearly equal ones, each of which starts at a multiple of `grain`.
Range part_of(int64_t count, int64_t grain, int64_t index, int64_t parts) {
  if (parts == 1) return {0, count};
  const int64_t grains = ceil_div(count, grain);
  return {grains * index / parts * grain, std::min(count, grains * (index + 1) / parts * grain)};
}

// Runs a product with one method.
class Execution {
 public:
  Execution(const MatmulSpec& spec, const Method& method, const OperandData& lhs,
            const OperandData& rhs, const RowSource* source)
      : spec_(spec),
        method_(method),
        lhs_(lhs),
        rhs_(rhs),
        source_(source),
        batches_(product(spec.batch)),
        element_bytes_(bit_width(spec.type) / 8) {}

  void run(void* out, ThreadPool& pool) {
    out_ = static_cast<std::byte*>(out);
    const double bits =
        static_cast<double>(spec_.depth) *
        (spec_.rows * bit_width(spec_.lhs.type) + spec_.columns * bit_width(spec_.rhs.type));
    const double cycles = batches_ * std::max(method_.cycles, bits / 8 / kBytesPerCycle);
    depth_parts_ = choose_depth_parts(cycles);
    const int64_t part_bytes = batches_ * spec_.rows * spec_.columns * element_bytes_;
    const Scratch<std::byte> partial_sums((depth_parts_ - 1) * part_bytes);
    partial_sums_ = partial_sums.data();

    const int64_t tasks = task_count(cycles, pool.threads());
    const int64_t products = batches_ * depth_parts_;
    if (tasks <= products) {
      pool.parallel_for(tasks, [&](int64_t task) {
        run_block(part_of(products, 1, task, tasks), {0, spec_.rows}, {0, spec_.columns});
      });
    } else {
      run_divided(products, ceil_div(tasks, products), pool);
    }
    if (depth_parts_ > 1) add_partial_sums();
  }

  void run_batches(void* out, Range batches) {
    out_ = static_cast<std::byte*>(out);
    run_block(batches, {0, spec_.rows}, {0, spec_.columns});
  }

 private:
  // Dividing the depth changes the rounding, so it follows from the shapes alone.
  int64_t choose_depth_parts(double cycles) const {
    if (method_.depth_grain == 0 || batches_ >= 8 || cycles < 32 * kTaskCycles) return 1;
    const bool small_result = std::max(spec_.rows, spec_.columns) <= 128;
    if (!small_result && method_.least_columns == 0) return 1;
    int64_t parts = spec_.depth / std::max<int64_t>(method_.depth_grain, 512);
    if (!small_result) parts = std::min(parts, kMostPartialSums / (spec_.rows * spec_.columns));
    return parts >= 16 ? 16 : parts >= 8 ? 8 : parts >= 4 ? 4 : parts >= 2 ? 2 : 1;
  }

  // Each task repeats some packing, so there are more than threads only when they are long.
  static int64_t task_count(double cycles, int64_t threads) {
    const auto worthwhile = static_cast<int64_t>(std::min(cycles / kTaskCycles, 1e9));
    if (threads == 1 || worthwhile < 2) return 1;
    if (worthwhile <= threads) return worthwhile;
    const auto each = static_cast<int64_t>(std::sqrt(worthwhile / (4.0 * threads)));
    return threads * std::clamp<int64_t>(each, 1, kTasksPerThread);
  }

  void run_divided(int64_t products, int64_t parts, ThreadPool& pool) const {
    const auto most_parts = [](int64_t count, int64_t grain) {
      return grain == 0 ? 1 : ceil_div(count, grain);
    };
    // Every division of the rows packs the right operand once more, while the left one is read
    // again for each block of columns anyway. So columns go first, down to half a block.
    const int64_t most_row_parts = most_parts(spec_.rows, method_.row_grain);
    const int64_t most_column_parts = most_parts(spec_.columns, method_.column_grain);
    int64_t row_parts = 1;
    for (int64_t candidate = 2; candidate <= std::min(parts, most_row_parts); ++candidate) {
      const int64_t columns = spec_.columns * row_parts / parts;
      if (columns >= 128 || 2 * columns >= spec_.rows / row_parts) break;
      if (parts % candidate == 0) row_parts = candidate;
    }
    int64_t column_parts = std::min(parts / row_parts, most_column_parts);
    if (method_.least_columns != 0) {
      const int64_t needed = ceil_div(pool.threads(), products * row_parts);
      const int64_t wide = spec_.columns / method_.least_columns / needed * needed;
      column_parts = std::min(column_parts, std::max(wide, needed));
    }
    pool.parallel_for(products * row_parts * column_parts, [&](int64_t task) {
      const int64_t index = task / (row_parts * column_parts);
      run_block({index, index + 1},
                part_of(spec_.rows, method_.row_grain, task / column_parts % row_parts, row_parts),
                part_of(spec_.columns, method_.column_grain, task % column_parts, column_parts));
    });
  }

  void run_block(Range products, Range rows, Range columns) const {
    Task task{.rows = rows, .columns = columns};
    task.lhs.source = source_;
    for (int64_t index = products.begin; index < products.end; ++index) {
      const int64_t batch = depth_parts_ == 1 ? index : index % batches_;
      const int64_t part = depth_parts_ == 1 ? 0 : index / batches_;
      task.lhs.batch = batch;
      if (source_ == nullptr) place(spec_.lhs, spec_.lhs_quantization, lhs_, batch, task.lhs);
      place(spec_.rhs, spec_.rhs_quantization, rhs_, batch, task.rhs);
      task.depth = part_of(spec_.depth, method_.depth_grain, part, depth_parts_);
      if (part == 0) {
        task.out = result(batch);
        task.row_stride = spec_.out.row_stride;
        task.column_stride = spec_.out.column_stride;
        task.mode = spec_.mode;
      } else {
        task.out = partial_sums_ + (index - batches_) * spec_.rows * spec_.columns * element_bytes_;
        task.row_stride = spec_.columns;
        task.column_stride = 1;
        task.mode = ResultMode::Store;
      }
      method_.run(task);
    }
  }

  void place(const MatrixLayout& layout, const Quantization& quantization, const OperandData& data,
             int64_t batch, Matrix& matrix) const {
    const auto array = [&](const MatrixLayout& where, const ArrayData& what) {
      const int64_t offset = where.offset + batch_offset(spec_.batch, where.batch_strides, batch) +
                             (what.batch_offsets != nullptr ? what.batch_offsets[batch] : 0);
      return Array{static_cast<const std::byte*>(what.data),
                   where.type,
                   bit_width(where.type),
                   offset,
                   where.stride,
                   where.depth_stride};
    };
    const auto grouped = [&](const GroupLayout& groups, const ArrayData& what) {
      Array numbers = array(groups.layout, what);
      numbers.group = groups.group;
      numbers.depth_group = groups.depth_group;
      return numbers;
    };
    matrix.values = array(layout, data.values);
    matrix.values.table = static_cast<const float*>(data.table.data);
    if (quantization.zero) matrix.zero = grouped(*quantization.zero, data.zero);
    if (quantization.scale) matrix.scale = grouped(*quantization.scale, data.scale);
    if (quantization.bias) matrix.bias = grouped(*quantization.bias, data.bias);
  }

  std::byte* result(int64_t batch) const {
    return out_ + batch_offset(spec_.batch, spec_.out.batch_strides, batch) * element_bytes_;
  }

  void add_partial_sums() const {
    if (spec_.type == ElementType::F32) return add_partial_sums_as<float>();
    if (spec_.type == ElementType::F64) return add_partial_sums_as<double>();
    if (spec_.type == ElementType::I32) return add_partial_sums_as<uint32_t>();
    add_partial_sums_as<uint64_t>();
  }

  template <class T>
  void add_partial_sums_as() const {
    const int64_t count = batches_ * spec_.rows * spec_.columns;
    T* sums = reinterpret_cast<T*>(partial_sums_);
    for (int64_t part = 1; part < depth_parts_ - 1; ++part) {
      for (int64_t i = 0; i < count; ++i) sums[i] += sums[part * count + i];
    }
    const ResultMode mode = spec_.mode == ResultMode::Store ? ResultMode::Add : spec_.mode;
    for (int64_t batch = 0; batch < batches_; ++batch) {
      for (int64_t i = 0; i < spec_.rows; ++i) {
        T* row = reinterpret_cast<T*>(result(batch)) + i * spec_.out.row_stride;
        for (int64_t j = 0; j < spec_.columns; ++j) {
          update(row[j * spec_.out.column_stride], *sums++, mode);
        }
      }
    }
  }

  const MatmulSpec& spec_;
  const Method& method_;
  const OperandData& lhs_;
  const OperandData& rhs_;
  const RowSource* source_;
  int64_t batches_;
  int64_t element_bytes_;
  int64_t depth_parts_ = 1;
  std::byte* out_ = nullptr;
  std::byte* partial_sums_ = nullptr;
};

void store_zeros(const MatmulSpec& spec, void* out) {
  const int64_t bytes = bit_width(spec.type) / 8;
  for (int64_t batch = 0; batch < product(spec.batch); ++batch) {
    const int64_t first = batch_offset(spec.batch, spec.out.batch_strides, batch);
    for (int64_t i = 0; i < spec.rows; ++i) {
      for (int64_t j = 0; j < spec.columns; ++j) {
        const int64_t index = first + i * spec.out.row_stride + j * spec.out.column_stride;
        std::memset(static_cast<std::byte*>(out) + index * bytes, 0, bytes);
      }
    }
  }
}

}  // namespace

int64_t batch_offset(const Dims& batch, const Dims& strides, int64_t index) {
  if (batch.empty()) return 0;
  int64_t offset = 0;
  for (size_t axis = batch.size() - 1; axis > 0; --axis) {
    offset += index % batch[axis] * strides[axis];
    index /= batch[axis];
  }
  return offset + index * strides[0];
}

std::string MatmulSpec::describe() const {
  return fmt::format("{} {} {}x{}x{} lhs=({}) rhs=({}) out={}[{},{}] mode={} arithmetic={}", type,
                     batch, rows, columns, depth, describe_operand(lhs, lhs_quantization),
                     describe_operand(rhs, rhs_quantization), out.batch_strides, out.row_stride,
                     out.column_stride, static_cast<int>(mode), static_cast<int>(arithmetic));
}

class Matmul::Plan {
 public:
  explicit Plan(const MatmulSpec& spec) : spec_(normalized(spec)), swapped_spec_(swapped(spec_)) {
    if (spec.flops() == 0) return;
    on_demand_ = tile_method(spec_, true);
    method_ = cheapest_method(spec_);
    std::unique_ptr<Method> other = cheapest_method(swapped_spec_);
    swaps_ = other->cycles < 0.95 * method_->cycles;
    if (swaps_) method_ = std::move(other);
  }

  void run(const OperandData& lhs, const OperandData& rhs, const RowSource* source, void* out,
           ThreadPool& pool) const {
    if (!method_) {
      if (spec_.mode == ResultMode::Store) store_zeros(spec_, out);
    } else if (source != nullptr) {
      Execution(spec_, *on_demand_, lhs, rhs, source).run(out, pool);
    } else if (swaps_) {
      Execution(swapped_spec_, *method_, rhs, lhs, nullptr).run(out, pool);
    } else {
      Execution(spec_, *method_, lhs, rhs, nullptr).run(out, pool);
    }
  }

  void run_batches(const OperandData& lhs, const OperandData& rhs, void* out, Range batches) const {
    Execution(swaps_ ? swapped_spec_ : spec_, *method_, swaps_ ? rhs : lhs, swaps_ ? lhs : rhs,
              nullptr)
        .run_batches(out, batches);
  }

  std::string_view method() const { return method_ ? method_->name : "empty"; }

 private:
  MatmulSpec spec_;
  MatmulSpec swapped_spec_;
  std::unique_ptr<Method> method_;
  std::unique_ptr<Method> on_demand_;
  bool swaps_ = false;
};

Matmul::Matmul(const MatmulSpec& spec) : plan_(std::make_shared<Plan>(spec)) {}

void Matmul::run(const void* lhs, const void* rhs, void* out, ThreadPool& pool) const {
  run(OperandData{{lhs}}, OperandData{{rhs}}, out, pool);
}

void Matmul::run(const OperandData& lhs, const OperandData& rhs, void* out,
                 ThreadPool& pool) const {
  plan_->run(lhs, rhs, nullptr, out, pool);
}

void Matmul::run(RowSource lhs, const void* rhs, void* out, ThreadPool& pool) const {
  plan_->run({}, OperandData{{rhs}}, &lhs, out, pool);
}

void Matmul::run_batches(const void* lhs, const void* rhs, void* out, int64_t first,
                         int64_t end) const {
  plan_->run_batches(OperandData{{lhs}}, OperandData{{rhs}}, out, {first, end});
}

std::string_view Matmul::method() const { return plan_->method(); }

}  // namespace nybble::library
