#include "library/matmul.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "base/os/guard_pages.h"
#include "base/tensor.h"
#include "library/matmul/operands/formats.h"
#include "library/simd/isa.h"

namespace nybble::library {
namespace {

using enum ElementType;

struct Case {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  ElementType lhs = F32;
  ElementType rhs = F32;
  ElementType type = F32;
  int64_t batch = 1;
  // Of the right operand's scales, if it has any.
  int64_t depth_group = 0;
  int64_t group = 1;
  ElementType scale = F32;
  bool has_zero = false;
  int64_t offset = 0;
  ResultMode mode = ResultMode::Store;
  Arithmetic arithmetic = Arithmetic::Grouped;
  Table table = Table::None;
  std::optional<ElementType> high_bits;
  std::optional<int> uniform_zero;
  bool has_bias = false;
  int64_t outer_groups = 0;  // Of the scales and biases, that share an outer one.
  int run_bits = 0;          // Of the runs along the depth, if it has any.
  bool is_gathered = false;
};

// A batch of matrices of random finite elements, with their values beside them.
struct Operand {
  Operand(ElementType type, int64_t batch, int64_t lines, int64_t depth, bool depth_major,
          int64_t offset, std::mt19937_64& random)
      : tensor(Tensor::zeros({type, {offset + batch * lines * depth}})),
        layout{type, depth_major ? 1 : depth, depth_major ? lines : 1, offset, {lines * depth}},
        values(tensor.shape.count()) {
    // Decoding each element on its own would take most of the tests' time.
    std::normal_distribution<double> normal;
    std::vector<std::pair<uint64_t, double>> choices;
    while (choices.size() < std::min<size_t>(values.size(), 500)) {
      if (type == F8E8M0FNU) {
        tensor.set_bits(0, 124 + random() % 6);
      } else if (is_float(type) && bit_width(type) > 8) {
        tensor.set_number(0, normal(random));
      } else {
        tensor.set_bits(0, random() & low_mask(type == Bool ? 1 : bit_width(type)));
      }
      if (std::isfinite(tensor.number(0))) choices.emplace_back(tensor.bits(0), tensor.number(0));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const auto& [bits, value] = choices[random() % choices.size()];
      tensor.set_bits(i, bits);
      values[i] = value;
    }
  }

  int64_t index(int64_t b, int64_t i, int64_t k) const {
    const int64_t in_run = k % layout.depth_run;
    return layout.offset + b * layout.batch_strides[0] + i * layout.stride +
           (k - in_run) * layout.depth_stride + in_run;
  }
  double at(int64_t b, int64_t i, int64_t k) const { return values[index(b, i, k)]; }

  Tensor tensor;
  MatrixLayout layout;
  std::vector<double> values;
};

class Problem {
 public:
  Problem(const Case& c, int order)
      : case_(c),
        depth_group_(c.depth_group == 0 ? std::max<int64_t>(c.depth, 1) : c.depth_group),
        lhs_(c.lhs, c.batch, c.rows, c.depth, (order & 1) != 0, 0, random_),
        rhs_(c.rhs, c.batch, c.columns, c.depth, (order & 2) != 0, c.offset, random_),
        scale_(groups(c.scale, order)),
        zero_(groups(c.rhs, order)),
        bias_(groups(c.scale, order)),
        outer_(groups(F16, order, std::max<int64_t>(c.outer_groups, 1))),
        high_(c.high_bits.value_or(U1), c.batch, c.columns, c.high_bits ? c.depth : 1,
              (order & 2) != 0, c.offset, random_),
        initial_(c.type, c.batch, c.rows, c.columns, order == 3, 0, random_) {
    if (c.run_bits > 0) {
      rhs_.layout.stride = rhs_.layout.depth_run = c.run_bits / bit_width(c.rhs);
      rhs_.layout.depth_stride = c.columns;
    }
    const MatrixLayout& out = initial_.layout;
    spec_ = {c.type,  {c.batch},   c.rows,      c.columns,
             c.depth, lhs_.layout, rhs_.layout, {out.stride, out.depth_stride, out.batch_strides},
             c.mode};
    spec_.arithmetic = c.arithmetic;
    for (float& entry : table_) {
      entry = c.table == Table::Bytes ? static_cast<int8_t>(random_())
                                      : std::normal_distribution<float>()(random_);
    }
    for (int64_t k = 0; k < c.depth; ++k)
      group_of_.push_back((c.is_gathered ? random_() % c.depth : k) / depth_group_);
    spec_.rhs_quantization = quantization();
  }

  // Every instruction set agrees with a plain sum, and with itself on more threads.
  void check() const {
    SCOPED_TRACE(spec_.describe());
    static ThreadPool one_thread(1);
    static ThreadPool three_threads(3);
    const Tensor expected = reference();
    for (const Isa isa : supported_isas()) {
      if (isa == Isa::Avx512Bf16 && case_.rhs != BF16) continue;  // It would repeat the last.
      limit_isa(isa);
      const Matmul matmul(spec_);
      SCOPED_TRACE(fmt::format("{} on {}", matmul.method(), name_of(active_isa())));
      const Tensor result = run(matmul, one_thread);
      EXPECT_TRUE(same_bits(result, run(matmul, three_threads)));
      check_tiles(matmul, result, three_threads);
      for (const Side side : {Side::Rows, Side::Columns}) check_parts(matmul, result, side);
      if (is_float(case_.type)) {
        EXPECT_LE(relative_error(result, expected), tolerance());
      } else {
        EXPECT_TRUE(same_bits(result, expected));
      }
    }
  }

 private:
  Quantization quantization() const {
    const Case& c = case_;
    const auto grouped = [&](const Operand& term) {
      return c.is_gathered ? GroupLayout{term.layout, c.group, 1, ceil_div(c.depth, depth_group_)}
                           : GroupLayout{term.layout, c.group, depth_group_};
    };
    const GroupLayout outer{outer_.layout, c.group, depth_group_ * c.outer_groups};
    Quantization all{.table = c.table};
    if (c.high_bits) all.high_bits = {high_.layout};
    if (c.has_zero) all.zero = grouped(zero_);
    if (c.uniform_zero) all.zero = {{I32, 0, 0, 0, {0}}, c.columns, c.depth};
    if (c.depth_group > 0) all.scale = grouped(scale_);
    if (c.has_bias) all.bias = grouped(bias_);
    if (c.outer_groups > 0) all.outer_scale = outer;
    if (c.outer_groups > 0 && c.has_bias) all.outer_bias = outer;
    if (c.is_gathered) all.group_indices = {{I32, 0, 1, 0, {0}}, c.columns};
    return all;
  }

  Operand groups(ElementType type, int order, int64_t run = 1) {
    return {type,
            case_.batch,
            ceil_div(case_.columns, case_.group),
            ceil_div(case_.depth, depth_group_ * run),
            (order & 2) != 0,
            0,
            random_};
  }

  double tolerance() const {
    if (case_.arithmetic == Arithmetic::EightBit) return 1.5e-2;
    return case_.type == F32 ? 2e-6 : 1e-14;
  }

  Tensor fresh_result() const {
    const Memory& initial = initial_.tensor.memory;
    return {initial_.tensor.shape, Memory::copy_of(initial.data(), initial.size())};
  }

  Operands operands() const {
    const auto data = [](const Operand& array) { return ArrayData{array.tensor.memory.data()}; };
    return {{data(lhs_)},
            {data(rhs_),
             case_.table != Table::None ? table_.data() : nullptr,
             {.high_bits = data(high_),
              .zero = case_.uniform_zero ? ArrayData{&*case_.uniform_zero} : data(zero_),
              .scale = data(scale_),
              .bias = data(bias_),
              .outer_scale = data(outer_),
              .outer_bias = data(outer_),
              .group_indices = {group_of_.data()}}}};
  }

  Tensor run(const Matmul& matmul, ThreadPool& pool) const {
    Tensor result = fresh_result();
    matmul.run(operands(), {result.memory.data()}, pool);
    return result;
  }

  // A sink gets each finished element once, and may spoil it.
  void check_tiles(const Matmul& matmul, const Tensor& expected, ThreadPool& pool) const {
    const int64_t line = matmul.line_length();
    if (line == 0) return;
    const Tensor sums = fresh_result();
    const Tensor taken = fresh_result();
    const int64_t bytes = bit_width(case_.type) / 8;
    const auto take = [&](const ResultTile& tile) {
      const int64_t end = tile.first % line + tile.length;
      EXPECT_EQ(tile.first % line % kTileGrain, 0);
      EXPECT_TRUE(end == line || (end < line && end % kTileGrain == 0));
      for (int64_t run = 0; run < tile.runs; ++run) {
        const int64_t first = (tile.first + run * tile.stride) * bytes;
        std::memcpy(taken.memory.data() + first, sums.memory.data() + first, tile.length * bytes);
        std::memset(sums.memory.data() + first, 0x55, tile.length * bytes);
      }
    };
    const TileSink sink{take, 10};
    matmul.run(operands(), {sums.memory.data(), &sink}, pool);
    EXPECT_TRUE(same_bits(taken, expected));
  }

  void check_parts(const Matmul& matmul, const Tensor& expected, Side side) const {
    const int64_t lines = side == Side::Rows ? case_.rows : case_.columns;
    const int64_t least = matmul.least_part(side);
    if (least == 0) return;
    const int64_t step = least < lines ? lines / 3 + 1 : lines;
    const Tensor result = fresh_result();
    for (int64_t first = 0; first < case_.batch * lines; first += step) {
      matmul.run_part(operands(), {result.memory.data()}, side, first,
                      std::min(first + step, case_.batch * lines));
    }
    EXPECT_TRUE(same_bits(result, expected));
  }

  Tensor reference() const {
    const Tensor result =
        Tensor::zeros({is_float(case_.type) ? F64 : case_.type, initial_.tensor.shape.dims});
    const int sign = case_.mode == ResultMode::Subtract ? -1 : 1;
    const int kept = case_.mode == ResultMode::Store ? 0 : 1;
    std::vector<double> weights(case_.depth);
    for (int64_t b = 0; b < case_.batch; ++b) {
      for (int64_t j = 0; j < case_.columns; ++j) {
        for (int64_t k = 0; k < case_.depth; ++k) weights[k] = weight(b, j, k);
        for (int64_t i = 0; i < case_.rows; ++i) {
          const int64_t index = initial_.index(b, i, j);
          if (is_float(case_.type)) {
            result.set_number(index, kept * initial_.values[index] + sign * dot(b, i, weights));
          } else {
            const uint64_t sum = kept * initial_.tensor.bits(index) + sign * integer_dot(b, i, j);
            result.set_bits(index, sum & low_mask(bit_width(case_.type)));
          }
        }
      }
    }
    return result;
  }

  double weight(int64_t b, int64_t j, int64_t k) const {
    double value = rhs_.at(b, j, k);
    if (case_.table != Table::None) value = table_[rhs_.tensor.bits(rhs_.index(b, j, k))];
    if (case_.high_bits) value += high_.at(b, j, k) * (1 << bit_width(case_.rhs));
    const auto of_group = [&](const Operand& term) {
      return term.at(b, j / case_.group, group_of_[k]);
    };
    value -= case_.has_zero ? of_group(zero_) : case_.uniform_zero.value_or(0);
    if (case_.depth_group > 0) value *= of_group(scale_);
    if (case_.has_bias) value += of_group(bias_);
    if (case_.outer_groups > 0)
      value *= outer_.at(b, j / case_.group, group_of_[k] / case_.outer_groups);
    return value;
  }

  double dot(int64_t b, int64_t i, const std::vector<double>& weights) const {
    if (case_.depth == 0) return 0;
    const double* row = lhs_.values.data() + lhs_.index(b, i, 0);
    const double* column = weights.data();
    double sum = 0;
    for (int64_t k = 0; k < case_.depth; ++k) sum += row[k * lhs_.layout.depth_stride] * column[k];
    return sum;
  }

  uint64_t integer_dot(int64_t b, int64_t i, int64_t j) const {
    uint64_t sum = 0;
    for (int64_t k = 0; k < case_.depth; ++k) {
      sum += static_cast<uint64_t>(lhs_.tensor.integer(lhs_.index(b, i, k))) *
             rhs_.tensor.integer(rhs_.index(b, j, k));
    }
    return sum;
  }

  static bool same_bits(const Tensor& a, const Tensor& b) {
    return std::memcmp(a.memory.data(), b.memory.data(), a.shape.bytes()) == 0;
  }

  static double relative_error(const Tensor& result, const Tensor& expected) {
    double error = 0;
    double size = 1e-300;
    for (int64_t i = 0; i < result.shape.count(); ++i) {
      error += std::pow(result.number(i) - expected.number(i), 2);
      size += std::pow(expected.number(i), 2);
    }
    return std::sqrt(error / size);
  }

  Case case_;
  int64_t depth_group_;
  std::mt19937_64 random_{static_cast<uint64_t>(case_.depth)};
  Operand lhs_;
  Operand rhs_;
  Operand scale_;
  Operand zero_;
  Operand bias_;
  Operand outer_;
  Operand high_;
  Operand initial_;
  std::vector<int32_t> group_of_;
  std::array<float, 16> table_{};
  MatmulSpec spec_;
};

void check_every_order(const Case& c) {
  for (int order = 0; order < 4; ++order) Problem(c, order).check();
}

void check_either_axis(const Case& c) {
  for (const int order : {0, 2}) Problem(c, order).check();
}

TEST(Matmul, DenseShapes) {
  const std::initializer_list<Case> cases = {
      {1, 1, 1},      {3, 5, 0},      {0, 4, 4},      {1, 333, 301}, {333, 1, 301},
      {2, 77, 1100},  {3, 150, 37},   {4, 9, 130},    {5, 600, 70},  {7, 23, 5},
      {13, 290, 270}, {64, 64, 64},   {200, 3, 3},    {101, 10, 90}, {70, 1100, 9},
      {9, 11, 9000},  {1, 520, 1030}, {16, 400, 200}, {51, 130, 140}};
  for (Case c : cases) {
    for (const ElementType type : {F32, F64}) {
      c.lhs = c.rhs = c.type = type;
      check_every_order(c);
    }
  }
}

TEST(Matmul, BatchesAndResultModes) {
  for (const ResultMode mode : {ResultMode::Store, ResultMode::Add, ResultMode::Subtract}) {
    check_every_order({.rows = 5, .columns = 7, .depth = 6, .batch = 100, .mode = mode});
    check_every_order({.rows = 17, .columns = 35, .depth = 300, .batch = 2, .mode = mode});
    check_every_order({.rows = 2, .columns = 40, .depth = 5000, .batch = 2, .mode = mode});
  }
}

TEST(Matmul, DecodesEveryType) {
  for (const ElementTypeInfo& type : element_types()) {
    if (type.kind == TypeKind::Complex || type.kind == TypeKind::Token) continue;
    check_either_axis({.rows = 2, .columns = 41, .depth = 75, .rhs = type.type, .offset = 3});
    check_either_axis({.rows = 15, .columns = 9, .depth = 40, .lhs = type.type, .type = F64});
  }
}

TEST(Matmul, DecodesEveryCodeExactly) {
  ThreadPool pool(1);
  for (const ElementTypeInfo& type : element_types()) {
    if (!is_narrow_float(type.type)) continue;
    const int64_t count = int64_t{1} << type.bits;
    const Tensor codes = Tensor::zeros({type.type, {count}});
    for (int64_t code = 0; code < count; ++code) codes.set_bits(code, code);
    for (const Isa isa : supported_isas()) {
      limit_isa(isa);
      const float one = 1;
      std::vector<float> out(count);
      Matmul({F32, {}, 1, count, 1, {F32, 1, 1}, {type.type, 1, count}, {count, 1}})
          .run(&one, codes.memory.data(), out.data(), pool);
      for (int64_t code = 0; code < count; ++code) {
        const double expected = codes.number(code);
        ASSERT_TRUE(out[code] == expected || (std::isnan(out[code]) && std::isnan(expected)))
            << type.name << " code " << code << " on " << name_of(active_isa());
      }
    }
  }
}

TEST(Matmul, IntegersWrapExactly) {
  for (const auto& [lhs, rhs, type] : {std::tuple(I8, I8, I32),
                                       {U8, I4, I32},
                                       {I32, U32, I32},
                                       {I16, U16, I32},
                                       {I64, I64, I64},
                                       {I8, U32, I64}}) {
    check_every_order({1, 70, 130, lhs, rhs, type});
    check_every_order({14, 37, 45, lhs, rhs, type});
  }
  check_either_axis({1, 70, 2560, I8, I8, I32});
  check_either_axis({2, 70, 512, U8, I4, I32});
}

TEST(Matmul, BytesOfEitherSign) {
  for (const ElementType lhs : {I8, U8}) {
    for (const ElementType rhs : {I8, U8}) {
      check_either_axis({9, 70, 1, lhs, rhs, I32});
      check_either_axis({17, 85, 1101, lhs, rhs, I32});
      check_either_axis({.rows = 55,
                         .columns = 270,
                         .depth = 70,
                         .lhs = lhs,
                         .rhs = rhs,
                         .type = I32,
                         .mode = lhs == rhs ? ResultMode::Subtract : ResultMode::Add});
    }
  }
}

TEST(Matmul, Bf16OnBothSides) {
  guard_arrays(GuardSide::After);
  for (Case c : {Case{7, 33, 65}, {55, 270, 131}, {13, 97, 1031}, {101, 20, 64}, {64, 64, 1}}) {
    c.lhs = c.rhs = BF16;
    c.offset = c.rows % 2;
    c.mode = std::array{ResultMode::Store, ResultMode::Add, ResultMode::Subtract}[c.columns % 3];
    check_every_order(c);
  }
  guard_arrays(GuardSide::None);
}

TEST(Matmul, TinyBf16ProductsSurviveAndLeaveOtherSumsAlone) {
  constexpr int64_t kSize = 96;
  std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const Operand rhs(BF16, 1, kSize, kSize, true, 0, random);
  const Operand lhs(BF16, 1, kSize, kSize, false, 0, random);
  for (int64_t k = 0; k < kSize; ++k) lhs.tensor.set_number(k, 0);
  ThreadPool pool(1);
  for (const Isa isa : supported_isas()) {
    limit_isa(isa);
    const auto multiply = [&](double left, double right) {
      lhs.tensor.set_number(0, left);
      rhs.tensor.set_number(0, right);
      std::vector<float> out(kSize * kSize);
      Matmul({F32, {}, kSize, kSize, kSize, {BF16, kSize, 1}, {BF16, 1, kSize}, {kSize, 1}})
          .run(lhs.tensor.memory.data(), rhs.tensor.memory.data(), out.data(), pool);
      return out;
    };
    for (const auto& [left, right] : {std::pair(0x1p-130, 0x1p20),
                                      {0x1p20, 0x1p-130},
                                      {0x1p-70, 0x1p-70},
                                      {0x1p-100, 0x1p-27}}) {
      const std::vector<float> out = multiply(left, right);
      EXPECT_EQ(out[0], left * right) << name_of(isa);
      const std::vector<float> usual = multiply(1, 1);
      for (int64_t i = kSize; i < kSize * kSize; ++i)
        ASSERT_TRUE(i % kSize == 0 || out[i] == usual[i]) << i << " on " << name_of(isa);
    }
  }
}

TEST(Matmul, QuantizedWeights) {
  for (const ElementType weights :
       {I1, U1, I2, U2, I4, U4, F4E2M1FN, F6E2M3FN, I8, U8, F8E4M3FN, BF16, F16}) {
    for (const int64_t rows : {1, 3}) {
      check_either_axis({rows, weights == I1 ? 520 : 136, 544, F32, weights, F32, 1, 32});
      check_either_axis({rows, 72, 288, BF16, weights, F32, 2, 96, 1, F16, true});
    }
    check_either_axis({20, 50, 96, F32, weights, F32, 1, 16, 1, F8E8M0FNU, true});
  }
}

TEST(Matmul, EveryFormatTakesItsOwnKernels) {
  limit_isa(supported_isa());
  for (const WeightFormat& format : kWeightFormats) {
    EXPECT_EQ(format.bits, bit_width(format.type));
    const Table table = format.coding == Coding::Table ? Table::Floats : Table::None;
    ASSERT_EQ(find_format(format.type, table != Table::None), &format);
    for (const auto& [rows, depth_group, group] : {std::tuple(1, 32, 1), {2, 1, 32}, {20, 32, 1}}) {
      check_either_axis({.rows = rows,
                         .columns = 96,
                         .depth = 160,
                         .rhs = format.type,
                         .depth_group = depth_group,
                         .group = group,
                         .table = table});
    }
    MatmulSpec spec{F32, {}, 1, 1024, 1024, {F32, 1024, 1}, {format.type, 1024, 1}, {1024, 1}};
    spec.rhs_quantization.table = table;
    if (supported_isa() < Isa::Avx2) continue;
    const std::string_view method = Matmul(spec).method();
    const bool is_own = format.takes(kLimbs)    ? method == "limbs"
                        : format.takes(kPlanes) ? method != "dots" && method != "tiles"
                                                : method == "dots";
    EXPECT_TRUE(is_own) << describe(format, format.type) << " takes " << method;
  }
}

TEST(Matmul, VeryDeepProductsHaveManyParts) { Problem({16, 24, 70'000}, 3).check(); }

TEST(Matmul, QuantizedGroupsOfAnyShape) {
  for (const auto& [depth_group, group] :
       {std::pair(16, 1), {24, 1}, {7, 1}, {1, 32}, {64, 64}, {1000, 1}, {1000, 1000}}) {
    for (const int64_t rows : {1, 2, 14}) {
      check_either_axis({rows, 138, 200, F32, U4, F32, 1, depth_group, group, F32, true});
    }
  }
  check_either_axis({1, 131, 129, F32, I4, F32, 3, 32});
  check_either_axis({.rows = 1, .columns = 130, .depth = 128, .rhs = I4, .offset = 1});
  check_either_axis({1, 520, 2048, F32, I4, F32, 1, 128});
}

TEST(Matmul, ScalesReadInPlace) {
  for (const ElementType scale : {F32, F16, BF16, F8E8M0FNU, F8E4M3FN}) {
    for (const int64_t depth_group : {16, 32, 304}) {
      check_either_axis({1, 134, 304, F32, I4, F32, 1, depth_group, 1, scale});
    }
    check_either_axis({2, 70, 96, F32, I8, F32, 1, 16, 1, scale});
  }
  // Lines that are long enough to be prefetched in two parts, and end with a short pass.
  check_either_axis({1, 1130, 45, F32, I4, F32, 1, 32, 1, F16});
}

TEST(Matmul, GroupsAcrossTheDepth) {
  for (const ElementType weights : {I2, U4, F4E2M1FN, F6E3M2FN, I8, F8E5M2}) {
    check_either_axis({1, 96, 288, F32, weights, F32, 1, 1, 32, F16});
    check_either_axis({2, 160, 131, F32, weights, F32, 1, 1, 16, F32, true});
  }
  check_either_axis({1, 140, 1024, F32, I4, F32, 1, 1, 140});
}

TEST(Matmul, WordsTransposedIntoPanels) {
  for (const ElementType weights : {I1, I2, U4, F4E2M1FN}) {
    Case c{9, 45, 608, F32, weights, F32, 1, 96, weights == I2 ? 8 : 1, F16, weights == U4};
    c.arithmetic = Arithmetic::Plain;
    Problem(c, 0).check();
  }
}

// Sizes that favour each method in turn, and meet the edges of their blocks in many ways.
Case random_case(std::mt19937_64& random) {
  const auto one_of = [&]<class T>(std::initializer_list<T> choices) {
    return std::data(choices)[random() % choices.size()];
  };
  const auto size = [&](int64_t most) {
    const int64_t multiple = one_of({1, 2, 8, 16, 32});
    return round_up(1 + static_cast<int64_t>(random() % most), multiple);
  };
  return {.rows = one_of({1, 1, 1, 2, 5, 19}),
          .columns = size(one_of({20, 300})),
          .depth = size(one_of({70, 600})),
          .lhs = one_of({F32, F32, BF16}),
          .rhs = one_of({I1, U2, I4, U4, F4E2M1FN, F6E2M3FN, I8, F8E4M3FN, BF16, F32}),
          .batch = one_of({1, 1, 2}),
          .depth_group = one_of({0, 1, 8, 16, 32, 32, 48, 128}),
          .group = one_of({1, 1, 1, 16, 32}),
          .scale = one_of({F32, F16, F8E8M0FNU}),
          .has_zero = random() % 4 == 0,
          .offset = one_of({0, 0, 3, 8}),
          .arithmetic = one_of(
              {Arithmetic::Plain, Arithmetic::Grouped, Arithmetic::Grouped, Arithmetic::EightBit})};
}

// The formats of quantised files, and their neighbours.
Case random_coded_case(std::mt19937_64& random) {
  const auto one_of = [&]<class T>(std::initializer_list<T> choices) {
    return std::data(choices)[random() % choices.size()];
  };
  Case c = random_case(random);
  c.rows = one_of({1, 1, 2, 7, 19});
  c.depth = round_up(c.depth * one_of({1, 1, 5}), 8);
  c.rhs = one_of({U1, U2, U2, U4, U4, U4, U4, I8, U8});
  c.depth_group = one_of({0, 16, 16, 32, 32, 32, 128});
  c.group = one_of({1, 1, 1, 1, 16});
  c.scale = one_of({F32, F16, BF16, F8E4M3FN, U4, I8, U8});
  c.offset = one_of({0, 0, 0, 8, 4});
  c.has_bias = random() % 3 == 0;
  c.mode = one_of({ResultMode::Store, ResultMode::Store, ResultMode::Add});
  if (c.rhs == U4 || c.rhs == U2) {
    const int kind = one_of({0, 1, 1, 2});
    if (kind == 1) c.high_bits = one_of({U1, U1, U2});
    if (kind == 2) c.table = Table::Bytes;
  }
  if (!c.has_zero && random() % 2 == 0) c.uniform_zero = one_of({1, 4, 8, 16, 32, 128, -3});
  if (c.depth_group > 0) {
    c.outer_groups = one_of({0, 0, 3, 8, 16});
    c.is_gathered = c.outer_groups == 0 && c.depth > c.depth_group && random() % 4 == 0;
  }
  c.run_bits = one_of({0, 0, 0, 8, 32});
  if (c.run_bits <= bit_width(c.rhs) || c.depth * bit_width(c.rhs) % 32 != 0 || c.columns == 1)
    c.run_bits = 0;
  return c;
}

TEST(Matmul, RandomCodedCasesStayWithinTheirArrays) {
  for (int seed = 0; seed < 250; ++seed) {
    std::mt19937_64 random(seed);
    guard_arrays(seed % 4 == 0 ? GuardSide::Before : GuardSide::After);
    Problem(random_coded_case(random), seed % 5 == 0 ? static_cast<int>(random() % 4) : 0).check();
  }
  guard_arrays(GuardSide::None);
}

TEST(Matmul, FewRowsAgainstDeepColumnsStayWithinTheirArrays) {
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937_64 random(seed);
    Case c = random_coded_case(random);
    c.rows = seed % 2 == 0 ? 1 : 1 + random() % 8;
    c.columns = 20 + random() % (seed % 25 == 0 ? 600 : 30);
    c.depth = std::array{
        768, 776, 896, 1024, 1024, 1520, 2048, seed % 3 == 0 ? 6400 : 3072}[random() % 8];
    if (c.rhs == U4 && !c.high_bits && c.table == Table::None && seed % 3 == 0)
      c.rhs = seed % 2 == 0 ? I4 : F4E2M1FN;
    if (c.depth_group > 0 && seed % 5 == 0)
      c.depth_group = std::array<int64_t, 4>{96, 512, 1024, c.depth}[random() % 4];
    c.arithmetic = random() % 2 == 0 ? Arithmetic::Grouped : Arithmetic::EightBit;
    c.is_gathered = false;
    c.run_bits = 0;
    guard_arrays(seed % 4 == 0 ? GuardSide::Before : GuardSide::After);
    Problem(c, 0).check();
  }
  guard_arrays(GuardSide::None);
}

TEST(Matmul, AnInfiniteScaleSpoilsOnlyItsOwnColumn) {
  constexpr int64_t kColumns = 64;
  constexpr int64_t kDepth = 800;
  constexpr int64_t kGroups = kDepth / 32;
  MatmulSpec spec{F32, {}, 1, kColumns, kDepth, {F32, kDepth, 1}, {U4, kDepth, 1}, {kColumns, 1}};
  spec.rhs_quantization.scale = {{F32, kGroups, 1}, 1, 32};
  const std::vector<float> row(kDepth, 1);
  const std::vector<uint8_t> codes(kColumns * kDepth / 2, 0x11);
  std::vector<float> scales(kColumns * kGroups, 1);
  std::vector<float> expected(kColumns, kDepth);
  scales[5 * kGroups] = expected[5] = INFINITY;
  ThreadPool pool(1);
  for (const Isa isa : supported_isas()) {
    limit_isa(isa);
    std::vector<float> out(kColumns);
    Matmul(spec).run({{{row.data()}}, {{codes.data()}, nullptr, {.scale = {scales.data()}}}},
                     {out.data()}, pool);
    EXPECT_EQ(out, expected) << name_of(isa);
  }
}

TEST(Matmul, IntegerTilesOfManyRowsAndBlocks) {
  Case c{.rows = 270, .columns = 70, .depth = 2304, .rhs = U4, .depth_group = 32, .scale = U8};
  c.arithmetic = Arithmetic::EightBit;
  c.has_bias = true;
  c.outer_groups = 8;
  Problem(c, 0).check();
}

TEST(Matmul, FewRowsAgainstNarrowNumbers) {
  for (const ElementType type : {F16, BF16, I8, F8E4M3FN}) {
    for (const int64_t rows : {1, 3, 4, 6}) {
      guard_arrays(GuardSide::After);
      Problem({rows, 131, 80, F32, type}, 0).check();
      Problem({rows, 80, 131, F32, type, F32, 1, 1, 80}, 2).check();
    }
    check_either_axis(
        {.rows = 2, .columns = 304, .depth = 1200, .rhs = type, .mode = ResultMode::Add});
  }
  guard_arrays(GuardSide::None);
}

TEST(Matmul, RandomCasesStayWithinTheirArrays) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    guard_arrays(seed % 4 == 0 ? GuardSide::Before : GuardSide::After);
    Problem(random_case(random), static_cast<int>(random() % 4)).check();
  }
  guard_arrays(GuardSide::None);
}

// One row against weights that are the same in every column, along either axis.
void expect_sum(ElementType type, const std::vector<float>& row, const std::vector<double>& column,
                double tolerance, Arithmetic arithmetic = Arithmetic::Grouped) {
  constexpr int64_t kColumns = 256;
  const auto depth = static_cast<int64_t>(row.size());
  const double expected = std::inner_product(row.begin(), row.end(), column.begin(), 0.0);
  ThreadPool pool(1);
  for (const MatrixLayout& layout : {MatrixLayout{type, depth, 1}, {type, 1, kColumns}}) {
    const Tensor weights = Tensor::zeros({type, {kColumns * depth}});
    for (int64_t k = 0; k < depth; ++k) {
      weights.set_number(k * layout.depth_stride, column[k]);
      const uint64_t bits = weights.bits(k * layout.depth_stride);
      for (int64_t j = 1; j < kColumns; ++j)
        weights.set_bits(j * layout.stride + k * layout.depth_stride, bits);
    }
    MatmulSpec spec{F32, {}, 1, kColumns, depth, {F32, depth, 1}, layout, {kColumns, 1}};
    spec.arithmetic = arithmetic;
    for (const Isa isa : supported_isas()) {
      limit_isa(isa);
      std::vector<float> out(kColumns);
      Matmul(spec).run(row.data(), weights.memory.data(), out.data(), pool);
      for (const float sum : out) {
        ASSERT_NEAR(sum, expected, tolerance * std::abs(expected))
            << spec.describe() << name_of(isa);
      }
    }
  }
}

// With VNNI, these take different kernels.
constexpr std::array<size_t, 2> kShallowAndDeep{256, 1024};

TEST(Matmul, ZeroWeightsHideTheirActivations) {
  for (const ElementType type : {I2, I4, U4, F4E2M1FN}) {
    for (const float outlier : {1234.567F, 7.654321e6F, 1e20F}) {
      for (const size_t depth : kShallowAndDeep) {
        std::vector<float> row(depth);
        std::vector<double> column(depth);
        for (size_t k = 0; k < row.size(); ++k)
          row[k] = k % 23 == 5 ? outlier : std::sqrt(k + 1.0F);
        expect_sum(type, row, column, 0);
        for (size_t k = 0; k < row.size(); ++k) column[k] = k % 23 == 5 ? 0 : 1;
        expect_sum(type, row, column, 2e-6);
      }
    }
  }
}

TEST(Matmul, ExtremeLimbsDoNotOverflow) {
  for (const auto& [type, weight] : {std::pair(I4, -8), {I4, 7}, {U4, 15}, {F4E2M1FN, -6}}) {
    for (const float activation : {0x7e7f7f * 1.0F, -0x7e8080 * 1.0F, 3.0F}) {
      for (const size_t depth : kShallowAndDeep) {
        const std::vector<float> row(depth, activation);
        const std::vector<double> column(depth, weight);
        expect_sum(type, row, column, activation == 3 ? 0 : 1e-5);
        expect_sum(type, row, column, 1e-5, Arithmetic::EightBit);
      }
    }
  }
}

TEST(Matmul, ExtremeCodesOfTwoPartsDoNotOverflow) {
  constexpr int64_t kSize = 256;
  ThreadPool pool(1);
  std::vector<float> out(kSize);
  for (const auto& [high, zero] : {std::pair(U1, 16.0F), {U2, 32.0F}}) {
    MatmulSpec spec{F32, {}, 1, kSize, kSize, {F32, kSize, 1}, {U4, kSize, 1}, {kSize, 1}};
    spec.rhs_quantization.high_bits = GroupLayout{{high, kSize, 1}};
    spec.rhs_quantization.zero = {{}, kSize, kSize};
    for (const uint8_t byte : {0x00, 0xff}) {
      const std::vector<uint8_t> codes(kSize * kSize / 2, byte);
      for (const float activation : {0x7e7f7f * 1.0F, -0x7e8080 * 1.0F}) {
        const std::vector<float> row(kSize, activation);
        const Terms<ArrayData> terms{.high_bits = {codes.data()}, .zero = {&zero}};
        Matmul(spec).run({{{row.data()}}, {{codes.data()}, nullptr, terms}}, {out.data()}, pool);
        EXPECT_FLOAT_EQ(out.back(), kSize * activation * (byte == 0 ? -zero : zero - 1));
      }
    }
  }
}

TEST(Matmul, EightBitActivations) {
  for (const ElementType weights : {I1, I2, U2, I4, U4, F4E2M1FN}) {
    for (const int64_t rows : {1, 3, 21}) {
      Case c{.rows = rows,
             .columns = rows > 3 ? 140 : 260,
             .depth = rows > 3 ? 528 : 272,
             .rhs = weights};
      c.arithmetic = Arithmetic::EightBit;
      c.depth_group = is_unsigned(weights) ? 16 : 64;
      c.has_zero = is_unsigned(weights);
      check_either_axis(c);
    }
  }
}

TEST(Matmul, LeftOperandOnDemand) {
  constexpr int64_t kRows = 100;
  constexpr int64_t kColumns = 20;
  constexpr int64_t kDepth = 300;
  const std::vector<float> ones(kColumns * kDepth, 1);
  std::vector<float> out(2 * kRows * kColumns);
  const auto fill = [](const RowBlock& block) {
    for (int64_t i = 0; i < block.rows; ++i) {
      for (int64_t k = 0; k < block.depth; ++k) {
        static_cast<float*>(block.data)[i * block.stride + k] =
            block.batch * kRows + block.first_row + i + block.first_k + k;
      }
    }
  };
  ThreadPool pool(2);
  const RowSource source = fill;
  Matmul({.batch = {2},
          .rows = kRows,
          .columns = kColumns,
          .depth = kDepth,
          .rhs = {F32, 1, kColumns, 0, {0}},
          .out = {kColumns, 1, {kRows * kColumns}},
          .lhs_on_demand = true})
      .run({.rhs = {{ones.data()}}, .lhs_source = &source}, {out.data()}, pool);
  for (size_t i = 0; i < out.size(); ++i) {
    const int64_t expected = i / kColumns * kDepth + kDepth * (kDepth - 1) / 2;
    ASSERT_EQ(out[i], expected);
  }
}

}  // namespace
}  // namespace nybble::library
