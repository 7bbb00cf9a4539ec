#include "library/matmul/execution.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "library/matmul/factors.h"
#include "library/matmul/long_sums.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// The least work that pays for handing it to another thread.
constexpr double kTaskCycles = 8000;
// A thread that falls behind can give away all but one of its tasks.
constexpr int64_t kTasksPerThread = 8;
// Of all parts of the depth, unless the result is small. They should stay in cache.
constexpr int64_t kMostPartialSums = 1 << 17;
// The least depth of a part. Each part's sums are stored and added again, which only a large
// machine gains from beyond a few parts, so those are made longer.
constexpr int64_t kPartDepth = 512;
constexpr int64_t kFewParts = 16;
constexpr int64_t kPartDepthOfMany = 2048;
constexpr int64_t kMostPartialSumsOfMany = 1 << 22;
// A core reads about this many bytes a cycle from beyond its own caches.
constexpr double kBytesPerCycle = 12;
// Operands this small are likely to be in those caches, and sharing them would move them out.
constexpr double kNearBytes = 256 << 10;
constexpr double kCyclesPerNs = 3;
constexpr double kAddCycles = 0.25;
constexpr int64_t kRowsPerDepth = 4;
// To fetch and pack a weight takes as long as so many multiplications by it, and to move an element
// between cores as long as so many.
constexpr double kRowsPerRead = 12;
constexpr double kColumnsPerMove = 12;

// Part `index` of `parts` nearly equal ones, each of which starts at a multiple of `grain`.
Range part_of(int64_t count, int64_t grain, int64_t index, int64_t parts) {
  if (parts == 1) return {0, count};
  const int64_t grains = ceil_div(count, grain);
  return {grains * index / parts * grain, std::min(count, grains * (index + 1) / parts * grain)};
}

double cycles_of(const MatmulSpec& spec, const Method& method) {
  const double bits = static_cast<double>(spec.depth) * (spec.rows * bit_width(spec.lhs.type) +
                                                         spec.columns * bit_width(spec.rhs.type));
  const double bytes = bits / 8;
  const bool is_near = product(spec.batch) * bytes <= kNearBytes;
  return product(spec.batch) * std::max(method.cycles, is_near ? 0 : bytes / kBytesPerCycle);
}

// Each task repeats some packing, so there are more than threads only when they are long.
int64_t task_count(double cycles, int64_t threads) {
  const auto worthwhile = static_cast<int64_t>(std::min(cycles / kTaskCycles, 1e9));
  if (threads == 1 || worthwhile < 2) return 1;
  if (worthwhile <= threads) return worthwhile;
  const auto each = static_cast<int64_t>(std::sqrt(worthwhile / (4.0 * threads)));
  return threads * std::clamp<int64_t>(each, 1, kTasksPerThread);
}

class Execution {
 public:
  explicit Execution(const Product& product)
      : product_(product),
        spec_(product.spec),
        method_(product.method),
        batches_(nybble::product(spec_.batch)),
        element_bytes_(bit_width(spec_.type) / 8),
        defers_scales_(defers_scales(spec_)) {
    if (batches_ == 1) only_method_ = &method_.for_weights(task_of(0, {}, {}).rhs);
  }

  void run(ThreadPool& pool) {
    depth_parts_ = depth_parts(spec_, method_);
    const int64_t count = batches_ * spec_.rows * spec_.columns;
    const Scratch<std::byte> partial_sums((depth_parts_ - 1) * count * element_bytes_);
    partial_sums_ = partial_sums.data();
    const TileSink* sink = product_.result.sink;
    const double sink_cycles = sink != nullptr ? sink->ns_per_element * kCyclesPerNs * count : 0;

    const double cycles = cycles_of(spec_, method_) + (depth_parts_ == 1 ? sink_cycles : 0);
    divide({batches_ * depth_parts_, method_.row_grain, method_.column_grain, method_.good_rows,
            std::max(method_.least_columns, method_.good_columns)},
           cycles, pool,
           [&](int64_t index, Range rows, Range columns) { run_block(index, rows, columns); });
    if (depth_parts_ == 1) return;
    divide({batches_, 1, kTileGrain}, kAddCycles * depth_parts_ * count + sink_cycles, pool,
           [&](int64_t batch, Range rows, Range columns) { add_parts(batch, rows, columns); });
  }

  void run_part(Side side, Range lines) const {
    const int64_t size = side == Side::Rows ? spec_.rows : spec_.columns;
    for (int64_t batch = lines.begin / size; batch * size < lines.end; ++batch) {
      const Range own{std::max<int64_t>(lines.begin - batch * size, 0),
                      std::min(lines.end - batch * size, size)};
      side == Side::Rows ? run_block(batch, own, {0, spec_.columns})
                         : run_block(batch, {0, spec_.rows}, own);
    }
  }

 private:
  // Some matrices of the result's shape. The rest is as in Method.
  struct Work {
    int64_t matrices;
    int64_t row_grain;
    int64_t column_grain;
    int64_t good_rows = 0;
    int64_t good_columns = 0;
  };

  template <class Visit>
  void divide(Work work, double cycles, ThreadPool& pool, const Visit& visit) const {
    const int64_t tasks = task_count(cycles, pool.threads());
    if (tasks <= work.matrices) {
      return pool.parallel_for(tasks, [&](int64_t task) {
        const Range some = part_of(work.matrices, 1, task, tasks);
        for (int64_t index = some.begin; index < some.end; ++index)
          visit(index, {0, spec_.rows}, {0, spec_.columns});
      });
    }
    if (product_.result.sink != nullptr) {
      int64_t& grain = contiguous_side(spec_) == Side::Rows ? work.row_grain : work.column_grain;
      grain = std::lcm(grain, kTileGrain);
    }
    const auto [row_parts, column_parts] = choose_parts(work, ceil_div(tasks, work.matrices), pool);
    pool.parallel_for(work.matrices * row_parts * column_parts, [&](int64_t task) {
      visit(task / (row_parts * column_parts),
            part_of(spec_.rows, work.row_grain, task / column_parts % row_parts, row_parts),
            part_of(spec_.columns, work.column_grain, task % column_parts, column_parts));
    });
  }

  // Every division of the rows packs the right operand once more, while the left one is read again
  // for each block of columns anyway. So columns go first, down to half a block. But a shallow
  // product is mostly its result, whose rows the next kernel should find in their own core's cache.
  std::pair<int64_t, int64_t> choose_parts(const Work& work, int64_t parts,
                                           const ThreadPool& pool) const {
    const auto most_parts = [](int64_t count, int64_t grain) {
      return grain == 0 ? 1 : ceil_div(count, grain);
    };
    const int64_t most_row_parts = most_parts(spec_.rows, work.row_grain);
    const int64_t most_column_parts = most_parts(spec_.columns, work.column_grain);
    if (work.good_rows != 0) return choose_good_parts(work, parts, pool.threads());
    int64_t row_parts = 1;
    for (int64_t candidate = 2; candidate <= std::min(parts, most_row_parts); ++candidate) {
      const int64_t columns = spec_.columns * row_parts / parts;
      const bool is_enough = parts / row_parts <= most_column_parts;
      const bool is_shallow = spec_.rows / candidate >= kRowsPerDepth * spec_.depth;
      if (is_enough && !is_shallow && (columns >= 128 || 2 * columns >= spec_.rows / row_parts))
        break;
      if (parts % candidate == 0) row_parts = candidate;
    }
    int64_t column_parts = std::min(parts / row_parts, most_column_parts);
    if (work.good_columns != 0) {
      const int64_t needed = ceil_div(pool.threads(), work.matrices * row_parts);
      const int64_t wide = spec_.columns / work.good_columns / needed * needed;
      column_parts = std::min(column_parts, std::max(wide, needed));
    }
    return {row_parts, column_parts};
  }

  // The grid of one task for each thread that would end soonest, and then as much finer as leaves
  // the tasks good. Rows stay in their core's cache from one layer to the next, but each division
  // of them reads the weights once more.
  std::pair<int64_t, int64_t> choose_good_parts(const Work& work, int64_t parts,
                                                int64_t threads) const {
    const int64_t row_grains = ceil_div(spec_.rows, work.row_grain);
    const int64_t column_grains = ceil_div(spec_.columns, work.column_grain);
    const int64_t needed = std::min(parts, ceil_div(threads, work.matrices));
    const auto cost = [&](int64_t row_parts, int64_t column_parts) {
      const double rows = std::min(ceil_div(row_grains, row_parts) * work.row_grain, spec_.rows);
      const double columns =
          std::min(ceil_div(column_grains, column_parts) * work.column_grain, spec_.columns);
      const double foreign = column_parts > 1 ? rows * (spec_.depth + columns) : 0;
      return (rows + kRowsPerRead) * columns * spec_.depth + kColumnsPerMove * foreign;
    };
    int64_t row_parts = 1;
    for (int64_t candidate = 2; candidate <= std::min(needed, row_grains); ++candidate) {
      if (cost(candidate, needed / candidate) < cost(row_parts, needed / row_parts))
        row_parts = candidate;
    }
    int64_t column_parts = std::min(needed / row_parts, column_grains);
    const auto refine = [&](int64_t& own, int64_t most) {
      own *= std::max<int64_t>(std::min(parts / (row_parts * column_parts), most / own), 1);
    };
    if (column_parts > 1) refine(column_parts, spec_.columns / work.good_columns);
    refine(row_parts, spec_.rows / work.good_rows);
    refine(column_parts, spec_.columns / (2 * work.good_columns));
    return {row_parts, column_parts};
  }

  // As the program has it: the whole depth, with the factors.
  Task task_of(int64_t batch, Range rows, Range columns) const {
    Task task{.rhs = place(spec_.batch, spec_.rhs, spec_.rhs_quantization, product_.rhs, batch),
              .rows = rows,
              .columns = columns,
              .depth = {0, spec_.depth},
              .out = static_cast<std::byte*>(product_.result.data) + origin(batch) * element_bytes_,
              .row_stride = spec_.out.row_stride,
              .column_stride = spec_.out.column_stride,
              .mode = spec_.mode};
    if (!spec_.lhs_on_demand)
      task.lhs = place(spec_.batch, spec_.lhs, spec_.lhs_quantization, product_.lhs, batch);
    task.lhs.source = product_.lhs_source;
    task.lhs.batch = batch;
    return task;
  }

  int64_t origin(int64_t batch) const {
    return batch_offset(spec_.batch, spec_.out.batch_strides, batch);
  }

  void run_block(int64_t index, Range rows, Range columns) const {
    const int64_t batch = depth_parts_ == 1 ? index : index % batches_;
    const int64_t part = depth_parts_ == 1 ? 0 : index / batches_;
    Task task = task_of(batch, rows, columns);
    task.lhs.factor.data = task.rhs.factor.data = nullptr;
    task.depth = part_of(spec_.depth, method_.depth_grain, part, depth_parts_);
    if (part > 0) {
      task.out = partial_sums_ + (index - batches_) * spec_.rows * spec_.columns * element_bytes_;
      task.row_stride = spec_.columns;
      task.column_stride = 1;
      task.mode = ResultMode::Store;
    }
    const Method& method = only_method_ != nullptr ? *only_method_ : method_.for_weights(task.rhs);
    run_in_short_sums(spec_.type, method, task, [&](Range some_rows, Range some_columns) {
      if (depth_parts_ == 1) finish(batch, some_rows, some_columns);
    });
  }

  void add_parts(int64_t batch, Range rows, Range columns) const {
    const auto add = spec_.type == ElementType::F32   ? &Execution::add_parts_as<float>
                     : spec_.type == ElementType::F64 ? &Execution::add_parts_as<double>
                     : spec_.type == ElementType::I32 ? &Execution::add_parts_as<uint32_t>
                                                      : &Execution::add_parts_as<uint64_t>;
    (this->*add)(batch, rows, columns);
    finish(batch, rows, columns);
  }

  template <class T>
  void add_parts_as(int64_t batch, Range rows, Range columns) const {
    const int64_t count = batches_ * spec_.rows * spec_.columns;
    Task task = task_of(batch, rows, columns);
    if (task.mode == ResultMode::Store) task.mode = ResultMode::Add;
    for (int64_t i = rows.begin; i < rows.end; ++i) {
      T* sums = reinterpret_cast<T*>(partial_sums_) + (batch * spec_.rows + i) * spec_.columns +
                columns.begin;
      for (int64_t part = 1; part < depth_parts_ - 1; ++part) {
        for (int64_t j = 0; j < columns.size(); ++j) sums[j] += sums[part * count + j];
      }
      task.update_row(i, columns, sums);
    }
  }

  void finish(int64_t batch, Range rows, Range columns) const {
    if (defers_scales_) apply_factors(spec_, task_of(batch, rows, columns));
    if (product_.result.sink == nullptr) return;
    const ResultLayout& out = spec_.out;
    const int64_t first =
        origin(batch) + rows.begin * out.row_stride + columns.begin * out.column_stride;
    product_.result.sink->take(
        contiguous_side(spec_) == Side::Columns
            ? ResultTile{first, columns.size(), out.row_stride, rows.size()}
            : ResultTile{first, rows.size(), out.column_stride, columns.size()});
  }

  const Product& product_;
  const MatmulSpec& spec_;
  const Method& method_;
  int64_t batches_;
  int64_t element_bytes_;
  bool defers_scales_;
  const Method* only_method_ = nullptr;  // Saves each task a look at the weights.
  int64_t depth_parts_ = 1;
  std::byte* partial_sums_ = nullptr;
};

}  // namespace

void execute(const Product& product, ThreadPool& pool) { Execution(product).run(pool); }

void execute_part(const Product& product, Side side, Range lines) {
  Execution(product).run_part(side, lines);
}

int64_t depth_parts(const MatmulSpec& spec, const Method& method) {
  const int64_t batches = product(spec.batch);
  if (method.depth_grain == 0 || batches >= 8 || cycles_of(spec, method) < 16 * kTaskCycles)
    return 1;
  const bool small_result = std::max(spec.rows, spec.columns) <= 128;
  if (!small_result && method.least_columns == 0) return 1;
  const auto parts_of = [&](int64_t depth) {
    return spec.depth / std::max(method.depth_grain, depth);
  };
  const int64_t parts =
      std::max(std::min(parts_of(kPartDepth), kFewParts), parts_of(kPartDepthOfMany));
  const int64_t room = small_result ? kMostPartialSumsOfMany : kMostPartialSums;
  // The parts are added in one run, like the blocks of a method.
  const int64_t most = std::min<int64_t>(room / (spec.rows * spec.columns), 256);
  return static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::max<int64_t>(std::min(parts, most), 1)));
}

std::optional<Side> contiguous_side(const MatmulSpec& spec) {
  if (spec.columns > 1 && spec.out.column_stride == 1) return Side::Columns;
  if (spec.rows > 1 && spec.out.row_stride == 1) return Side::Rows;
  return std::nullopt;
}

}  // namespace nybble::library
