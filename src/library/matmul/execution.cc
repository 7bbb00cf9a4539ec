#include "library/matmul/execution.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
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
constexpr int64_t kPartsOfRun = 16;

// Part `index` of `parts` nearly equal ones, each of which starts at a multiple of `grain`.
Range part_of(int64_t count, int64_t grain, int64_t index, int64_t parts) {
  if (parts == 1) return {0, count};
  const int64_t grains = ceil_div(count, grain);
  return {grains * index / parts * grain, std::min(count, grains * (index + 1) / parts * grain)};
}

class Execution {
 public:
  Execution(const MatmulSpec& spec, const Method& method, const Operands& operands, void* out)
      : spec_(spec),
        method_(method),
        operands_(operands),
        out_(static_cast<std::byte*>(out)),
        batches_(product(spec.batch)),
        element_bytes_(bit_width(spec.type) / 8) {}

  void run(ThreadPool& pool) {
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

  void run_batches(Range batches) const { run_block(batches, {0, spec_.rows}, {0, spec_.columns}); }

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
    task.lhs.source = operands_.lhs_source;
    for (int64_t index = products.begin; index < products.end; ++index) {
      const int64_t batch = depth_parts_ == 1 ? index : index % batches_;
      const int64_t part = depth_parts_ == 1 ? 0 : index / batches_;
      if (task.lhs.source == nullptr) {
        task.lhs = place(spec_.batch, spec_.lhs, spec_.lhs_quantization, operands_.lhs, batch);
      }
      task.lhs.batch = batch;
      task.rhs = place(spec_.batch, spec_.rhs, spec_.rhs_quantization, operands_.rhs, batch);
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
      run_task(task);
    }
  }

  // A method adds its blocks to the result one after another. A longer depth is cut into runs that
  // have totals of their own, and those into groups of runs, so the error grows as its logarithm.
  template <class T>
  void run_in_parts(const Task& task) const {
    int64_t length = round_up(method_.longest_run, method_.depth_grain);
    if (task.depth.size() <= length) return method_.run(task);
    while (length * kPartsOfRun < task.depth.size()) length *= kPartsOfRun;
    Task first = task;
    first.depth = task.depth.part(task.depth.begin, length);
    run_in_parts<T>(first);
    for_each_scratch_block<T>(task, task.rows.size(), task.columns.size(), [&](Task& part) {
      for (int64_t k = first.depth.end; k < task.depth.end; k += length) {
        part.depth = task.depth.part(k, length);
        run_in_parts<T>(part);
        Task rest = task;
        rest.mode = task.mode_at(k);
        for (int64_t i = task.rows.begin; i < task.rows.end; ++i)
          rest.update_row(i, task.columns, part.result<T>(i, task.columns.begin));
      }
    });
  }

  void run_task(const Task& task) const {
    if (!is_float(spec_.type) || method_.depth_grain == 0) return method_.run(task);
    if (spec_.type == ElementType::F32) return run_in_parts<float>(task);
    run_in_parts<double>(task);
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
  const Operands& operands_;
  std::byte* out_;
  int64_t batches_;
  int64_t element_bytes_;
  int64_t depth_parts_ = 1;
  std::byte* partial_sums_ = nullptr;
};

}  // namespace

void execute(const MatmulSpec& spec, const Method& method, const Operands& operands, void* out,
             ThreadPool& pool) {
  Execution(spec, method, operands, out).run(pool);
}

void execute_batches(const MatmulSpec& spec, const Method& method, const Operands& operands,
                     void* out, Range batches) {
  Execution(spec, method, operands, out).run_batches(batches);
}

}  // namespace nybble::library
