#include "library/grouped_product.h"

#include <cstring>
#include <vector>

#include "library/scratch.h"

namespace nybble::library {
namespace {

// Reading a group's weights, or writing its result, takes as long as so many rows or steps.
constexpr int64_t kFixedWork = 8;
// A thread takes a group alone if that is at most one part in so many of its share.
constexpr int64_t kGroupsPerThread = 4;

void pick_matrix(const Dims& batch, int64_t index, MatrixLayout& layout, ArrayData& data) {
  layout.offset += batch_offset(batch, std::exchange(layout.batch_strides, {}), index);
  if (data.batch_offsets != nullptr) data.batch_offsets += index;
}

void pick_operand(const Dims& batch, int64_t index, MatrixLayout& layout,
                  Quantization& quantization, OperandData& data) {
  pick_matrix(batch, index, layout, data.values);
  for_each_term(
      [&](TermInfo /*info*/, std::optional<GroupLayout>& groups, ArrayData& numbers) {
        if (groups) pick_matrix(batch, index, groups->layout, numbers);
      },
      quantization, data.terms);
}

class Groups {
 public:
  Groups(const MatmulSpec& spec, Ragged ragged, std::span<const Range> ranges,
         const Operands& operands, void* out, const Machine& machine)
      : spec_(spec),
        ragged_(ragged),
        ranges_(ranges),
        operands_(operands),
        out_(static_cast<std::byte*>(out)),
        machine_(machine),
        groups_(spec.batch.back()),
        row_bytes_(spec.columns * bit_width(spec.type) / 8) {}

  void run(ThreadPool& pool) const {
    const auto count = std::ssize(ranges_);
    if (ragged_ == Ragged::Rows && !clear_gaps()) {
      std::memset(out_, 0, count / groups_ * spec_.rows * row_bytes_);
      for (int64_t index = 0; index < count; ++index) multiply(index, ResultMode::Add, pool);
      return;
    }
    int64_t all_work = 0;
    for (int64_t index = 0; index < count; ++index) all_work += work_of(index);
    std::vector<int64_t> small;
    for (int64_t index = 0; index < count; ++index) {
      if (work_of(index) == 0) continue;
      if (work_of(index) * kGroupsPerThread * pool.threads() <= all_work) {
        small.push_back(index);
      } else {
        multiply(index, ResultMode::Store, pool);
      }
    }
    pool.parallel_for(std::ssize(small), [&](int64_t i) {
      ThreadPool alone(1);
      multiply(small[i], ResultMode::Store, alone);
    });
  }

 private:
  int64_t work_of(int64_t index) const {
    const int64_t size = ranges_[index].size();
    return size == 0 && ragged_ == Ragged::Rows ? 0 : size + kFixedWork;
  }

  std::byte* row_of(int64_t index, int64_t row) const {
    return out_ +
           ((ragged_ == Ragged::Rows ? index / groups_ : index) * spec_.rows + row) * row_bytes_;
  }

  // Of the rows that are in no group. False if the groups are not in order and apart.
  bool clear_gaps() const {
    for (int64_t first = 0; first < std::ssize(ranges_); first += groups_) {
      int64_t row = 0;
      for (const Range range : ranges_.subspan(first, groups_)) {
        if (range.size() == 0) continue;
        if (range.begin < row) return false;
        std::memset(row_of(first, row), 0, (range.begin - row) * row_bytes_);
        row = range.end;
      }
      std::memset(row_of(first, row), 0, (spec_.rows - row) * row_bytes_);
    }
    return true;
  }

  void multiply(int64_t index, ResultMode mode, ThreadPool& pool) const {
    MatmulSpec spec = spec_;
    Operands operands = operands_;
    pick_operand(spec_.batch, index, spec.lhs, spec.lhs_quantization, operands.lhs);
    pick_operand(spec_.batch, index, spec.rhs, spec.rhs_quantization, operands.rhs);
    spec.batch = {};
    spec.out = {spec.columns, 1};
    const Range range = ranges_[index];
    if (ragged_ == Ragged::Depth) {
      spec.depth = range.size();
      spec.lhs.offset += range.begin * spec.lhs.depth_stride;
      spec.rhs.offset += range.begin * spec.rhs.depth_stride;
      return Matmul(spec, machine_).run(operands, {row_of(index, 0)}, pool);
    }
    spec.rows = range.size();
    spec.lhs.offset += range.begin * spec.lhs.stride;
    std::byte* out = row_of(index, range.begin);
    if (mode == ResultMode::Store) return Matmul(spec, machine_).run(operands, {out}, pool);
    // Weights with factors can only store their product.
    const Scratch<std::byte> part(spec.rows * row_bytes_);
    Matmul(spec, machine_).run(operands, {part.data()}, pool);
    add(part.data(), out, spec.rows * spec.columns);
  }

  template <class T>
  static void add_as(const std::byte* part, std::byte* total, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      reinterpret_cast<T*>(total)[i] += reinterpret_cast<const T*>(part)[i];
  }

  void add(const std::byte* part, std::byte* total, int64_t count) const {
    (spec_.type == ElementType::F32   ? add_as<float>
     : spec_.type == ElementType::F64 ? add_as<double>
     : spec_.type == ElementType::I32 ? add_as<uint32_t>
                                      : add_as<uint64_t>)(part, total, count);
  }

  const MatmulSpec& spec_;
  Ragged ragged_;
  std::span<const Range> ranges_;
  const Operands& operands_;
  std::byte* out_;
  const Machine& machine_;
  int64_t groups_;
  int64_t row_bytes_;
};

}  // namespace

void multiply_groups(const MatmulSpec& spec, Ragged ragged, std::span<const Range> ranges,
                     const Operands& operands, void* out, ThreadPool& pool,
                     const Machine& machine) {
  Groups(spec, ragged, ranges, operands, out, machine).run(pool);
}

}  // namespace nybble::library
