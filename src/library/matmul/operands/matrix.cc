#include "library/matmul/operands/matrix.h"

#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/packing.h"
#include "library/matmul/operands/decode.h"
#include "library/matmul/words/word_weights.h"
#include "library/scratch.h"

namespace nybble::library {
namespace {

// The elements that pass through a buffer on the stack at a time.
constexpr int64_t kPiece = 1024;

template <class From, class T>
void convert_run(const Run& run, T* out) {
  const From* from = reinterpret_cast<const From*>(run.data) + run.first;
  if constexpr (std::is_same_v<From, T>) {
    std::memcpy(out, from, run.count * sizeof(T));
  } else {
    for (int64_t i = 0; i < run.count; ++i) out[i] = static_cast<T>(from[i]);
  }
}

template <class T>
void decode(const Run& run, T* out) {
  // clang-format off
  switch (run.type) {
    case ElementType::F32: return convert_run<float>(run, out);
    case ElementType::F64: return convert_run<double>(run, out);
    case ElementType::I32: return convert_run<int32_t>(run, out);
    case ElementType::U32: return convert_run<uint32_t>(run, out);
    case ElementType::I64: return convert_run<int64_t>(run, out);
    case ElementType::U64: return convert_run<uint64_t>(run, out);
    default: break;
  }
  // clang-format on
  if constexpr (std::is_same_v<T, float>) {
    NYBBLE_FOR_THIS_CPU(decode_narrow)(run, out, 0);
  } else {
    using Exact = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    std::array<float, kPiece> floats;
    for (int64_t done = 0; done < run.count; done += kPiece) {
      const int64_t count = std::min(kPiece, run.count - done);
      decode({run.data, run.type, run.table, run.first + done, count, run.prefetch}, floats.data());
      for (int64_t i = 0; i < count; ++i) out[done + i] = static_cast<Exact>(floats[i]);
    }
  }
}

template <class Bits>
void gather(const std::byte* data, int64_t first, int64_t step, int64_t count, std::byte* out) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(out + i * sizeof(Bits), data + (first + i * step) * sizeof(Bits), sizeof(Bits));
  }
}

// Reads `count` elements along the depth, from the one at `first`.
template <class T>
void read_line(const Array& array, int64_t first, int64_t count, int64_t prefetch, T* out) {
  const int64_t step = array.depth_stride;
  if (step == 1 || count == 1)
    return decode({array.data, array.type, array.table, first, count, prefetch}, out);
  alignas(8) std::array<std::byte, kPiece * 8> gathered;
  for (int64_t done = 0; done < count; done += kPiece, first += kPiece * step) {
    const int64_t piece = std::min(kPiece, count - done);
    if (array.bits < 8) {
      std::fill_n(gathered.data(), piece, std::byte{});
      for (int64_t i = 0; i < piece; ++i) {
        write_element(gathered.data(), i, array.bits,
                      read_element(array.data, first + i * step, array.bits));
      }
    } else {
      const auto gather_elements = array.bits == 8    ? gather<uint8_t>
                                   : array.bits == 16 ? gather<uint16_t>
                                   : array.bits == 32 ? gather<uint32_t>
                                                      : gather<uint64_t>;
      gather_elements(array.data, first, step, piece, gathered.data());
    }
    decode({gathered.data(), array.type, array.table, 0, piece}, out + done);
  }
}

// The bytes from a line to one that is far enough on for its prefetch to arrive in time.
int64_t prefetch_distance(const Array& array, int64_t count) {
  constexpr int64_t kBitsAhead = 4096 * 8;
  const int64_t lines = std::clamp<int64_t>(kBitsAhead / (count * array.bits), 4, 16);
  return lines * array.stride * array.bits / 8;
}

// The number of each of some line groups at each k, as out[group * stride + k * depth_stride].
void gather_groups(const Array& term, const Array& indices, Range groups, Range depth, float* out,
                   int64_t stride, int64_t depth_stride) {
  const Scratch<float> all(groups.size() * term.gathered);
  read_block(Matrix{term.ungrouped()}, groups, {0, term.gathered}, all.data(), term.gathered);
  const auto* const picks = reinterpret_cast<const int32_t*>(indices.address(0, depth.begin));
  for (int64_t i = 0; i < groups.size(); ++i) {
    for (int64_t k = 0; k < depth.size(); ++k)
      out[i * stride + k * depth_stride] = all[i * term.gathered + picks[k]];
  }
}

void apply_groups(GroupOp op, const Array& array, const Array& outer, const Array& indices,
                  Range lines, Range along, float* out, int64_t stride) {
  if (!array) return;
  const Range line_groups = groups_of(lines, array.group);
  const Range groups = groups_of(along, array.depth_group);
  const Scratch<float> numbers(line_groups.size() * groups.size());
  if (array.gathered == 0) {
    read_block(group_numbers(array, outer, array.group, array.depth_group), line_groups, groups,
               numbers.data(), groups.size());
  } else if (indices.depth_stride != 0) {
    gather_groups(array, indices, line_groups, along, numbers.data(), groups.size(), 1);
  } else {
    gather_groups(array.transposed(), indices.transposed(), groups, lines, numbers.data(), 1,
                  groups.size());
  }
  const Grouping across{array.group, (line_groups.begin + 1) * array.group - lines.begin};
  const Grouping within{array.depth_group, (groups.begin + 1) * array.depth_group - along.begin};
  NYBBLE_FOR_THIS_CPU(apply_to_groups)(
      op, {out, stride, lines.size(), along.size(), numbers.data(), groups.size(), across, within});
}

template <class T>
void read_values(const Array& values, Range lines, Range along, T* out, int64_t stride) {
  if (values.depth_run > 1) {
    Array words = values;
    words.depth_stride = words.depth_run = 1;
    for (int64_t k = along.begin; k < along.end;) {
      const int64_t start = k - k % values.depth_run;
      const Range run{k - start, std::min<int64_t>(along.end - start, values.depth_run)};
      words.offset = values.offset + start * values.depth_stride;
      read_values(words, lines, run, out + (k - along.begin), stride);
      k += run.size();
    }
    return;
  }
  const int64_t first =
      values.offset + lines.begin * values.stride + along.begin * values.depth_stride;
  const bool is_dense = values.stride == along.size() && stride == along.size();
  if (values.depth_stride == 1 && (is_dense || lines.size() == 1)) {
    return read_line(values, first, lines.size() * along.size(), 2048, out);
  }
  const int64_t prefetch = prefetch_distance(values, along.size());
  if constexpr (std::is_same_v<T, float>) {
    if (values.bits <= 16 && (values.depth_stride == 1 || along.size() == 1)) {
      return NYBBLE_FOR_THIS_CPU(decode_narrow)(
          {values.data, values.type, values.table, first, along.size(), prefetch, lines.size(),
           values.stride},
          out, stride);
    }
  }
  for (int64_t i = 0; i < lines.size(); ++i) {
    if (values.depth_stride == 1)
      __builtin_prefetch(values.address(lines.begin + i, along.begin) + prefetch);
    read_line(values, first + i * values.stride, along.size(), prefetch, out + i * stride);
  }
}

// The factor has no stride along the depth, which is either axis here.
void multiply_by_factor(const Array& factor, Range lines, Range along, float* out, int64_t stride) {
  const bool by_line = factor.depth_stride == 0;
  const Scratch<double> factors(by_line ? lines.size() : along.size());
  read_factors(by_line ? factor : factor.transposed(), by_line ? lines : along, factors.data());
  for (int64_t i = 0; i < lines.size(); ++i, out += stride) {
    for (int64_t k = 0; k < along.size(); ++k)
      out[k] = static_cast<float>(out[k] * factors[by_line ? i : k]);
  }
}

void add_high_bits(const Matrix& matrix, Range lines, Range along, float* out, int64_t stride) {
  const Scratch<float> high(along.size());
  const auto unit = static_cast<float>(1 << matrix.values.bits);
  for (int64_t i = lines.begin; i < lines.end; ++i, out += stride) {
    read_values(matrix.high_bits, {i, i + 1}, along, high.data(), along.size());
    for (int64_t k = 0; k < along.size(); ++k) out[k] += high[k] * unit;
  }
}

template <class T>
void read_lines(const Matrix& matrix, Range lines, Range along, T* out, int64_t stride) {
  read_values(matrix.values, lines, along, out, stride);
  if constexpr (std::is_same_v<T, float>) {
    if (matrix.high_bits) add_high_bits(matrix, lines, along, out, stride);
    const auto apply = [&](GroupOp op, const Array& term, const Array& outer) {
      apply_groups(op, term, outer, matrix.group_indices, lines, along, out, stride);
    };
    apply(GroupOp::Subtract, matrix.zero, {});
    apply(GroupOp::Multiply, matrix.scale, matrix.outer_scale);
    apply(GroupOp::Add, matrix.bias, matrix.outer_bias);
    if (matrix.factor) multiply_by_factor(matrix.factor, lines, along, out, stride);
  }
}

template <class T>
bool stores_plainly(const Matrix& matrix) {
  return matrix.values.bits == 8 * sizeof(T) &&
         is_float(matrix.values.type) == std::is_floating_point_v<T> && count_terms(matrix) == 0;
}

// Reads along the other axis, which is the one that is contiguous, and transposes.
template <class T>
void read_across(const Matrix& matrix, Range lines, Range along, T* out, int64_t stride) {
  const auto transpose = NYBBLE_FOR_THIS_CPU(transpose_block);
  if (stores_plainly<T>(matrix)) {
    return transpose({matrix.values.address(lines.begin, along.begin), matrix.values.depth_stride,
                      out, stride, along.size(), lines.size()},
                     sizeof(T));
  }
  const Matrix transposed = matrix.transposed();
  if constexpr (std::is_same_v<T, float>) {
    const int64_t done = decode_words(transposed, along, lines, out, stride);
    along.begin += done;
    out += done;
  }
  constexpr int64_t kLines = 256;
  constexpr int64_t kAlong = 16;
  alignas(64) std::array<T, kLines * kAlong> buffer;
  for (int64_t k = along.begin; k < along.end; k += kAlong) {
    for (int64_t i = lines.begin; i < lines.end; i += kLines) {
      const Range ks = along.part(k, kAlong);
      const Range is = lines.part(i, kLines);
      read_lines(transposed, ks, is, buffer.data(), is.size());
      T* corner = out + (i - lines.begin) * stride + (k - along.begin);
      transpose({buffer.data(), is.size(), corner, stride, ks.size(), is.size()}, sizeof(T));
    }
  }
}

}  // namespace

Matrix place(const Dims& batches, const MatrixLayout& layout, const Quantization& quantization,
             const OperandData& data, int64_t batch) {
  const auto array = [&](const MatrixLayout& where, const ArrayData& what) {
    const int64_t offset = where.offset + batch_offset(batches, where.batch_strides, batch) +
                           (what.batch_offsets != nullptr ? what.batch_offsets[batch] : 0);
    return Array{.data = static_cast<const std::byte*>(what.data),
                 .type = where.type,
                 .bits = static_cast<uint8_t>(bit_width(where.type)),
                 .depth_run = static_cast<uint8_t>(where.depth_run),
                 .offset = offset,
                 .stride = where.stride,
                 .depth_stride = where.depth_stride};
  };
  Matrix matrix(array(layout, data.values));
  matrix.values.table = data.table;
  matrix.table = quantization.table;
  for_each_term(
      [&](TermInfo /*info*/, const std::optional<GroupLayout>& groups, const ArrayData& what,
          Array& numbers) {
        if (!groups) return;
        numbers = array(groups->layout, what);
        numbers.group = groups->group;
        numbers.depth_group = groups->depth_group;
        numbers.gathered = static_cast<int32_t>(groups->gathered);
      },
      quantization, data.terms, matrix);
  return matrix;
}

Matrix group_numbers(const Array& term, const Array& outer, int64_t group, int64_t depth_group) {
  const auto regrouped = [&](Array array) {
    array.group = ceil_div(array.group, group);
    array.depth_group = ceil_div(array.depth_group, depth_group);
    array.gathered = 0;
    return array;
  };
  const bool is_finest = term.group <= group && term.depth_group <= depth_group;
  static constexpr float kOne = 1;
  Matrix numbers(is_finest ? term.ungrouped() : Array{reinterpret_cast<const std::byte*>(&kOne)});
  if (!is_finest) numbers.scale = regrouped(term);
  if (outer) (is_finest ? numbers.scale : numbers.outer_scale) = regrouped(outer);
  return numbers;
}

std::optional<int> uniform_zero(const Matrix& weights) {
  if (!has_one_zero(weights)) return std::nullopt;
  float number = 0;
  read_values(weights.zero, {0, 1}, {0, 1}, &number, 1);
  const bool is_small = std::abs(number) <= 256 && number == std::trunc(number);
  return is_small ? std::optional(static_cast<int>(number)) : std::nullopt;
}

void read_factors(const Array& factor, Range lines, double* out) {
  const Range groups = groups_of(lines, factor.group);
  read_values(factor.ungrouped().transposed(), {0, 1}, groups, out, groups.size());
  // Backwards, so that each number is repeated before it is overwritten.
  for (int64_t group = groups.end - 1; factor.group > 1 && group >= groups.begin; --group) {
    const double number = out[group - groups.begin];
    std::fill(out + std::max(group * factor.group, lines.begin) - lines.begin,
              out + std::min((group + 1) * factor.group, lines.end) - lines.begin, number);
  }
}

template <class T>
void read_block(const Matrix& matrix, Range lines, Range along, T* out, int64_t stride) {
  if (matrix.source != nullptr) {
    (*matrix.source)(
        {matrix.batch, lines.begin, lines.size(), along.begin, along.size(), out, stride});
  } else if (matrix.values.run > 1 ||
             (matrix.values.stride == 1 && matrix.values.depth_stride != 1 && lines.size() > 1)) {
    read_across(matrix, lines, along, out, stride);
  } else {
    read_lines(matrix, lines, along, out, stride);
  }
}

template void read_block(const Matrix&, Range, Range, float*, int64_t);
template void read_block(const Matrix&, Range, Range, double*, int64_t);
template void read_block(const Matrix&, Range, Range, uint32_t*, int64_t);
template void read_block(const Matrix&, Range, Range, uint64_t*, int64_t);

}  // namespace nybble::library
