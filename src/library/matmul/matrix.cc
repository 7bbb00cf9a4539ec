#include "library/matmul/matrix.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/packing.h"
#include "library/matmul/decode.h"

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
    NYBBLE_FOR_THIS_CPU(decode_narrow)(run, out);
  } else {
    using Exact = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    std::array<float, kPiece> floats;
    for (int64_t done = 0; done < run.count; done += kPiece) {
      const int64_t count = std::min(kPiece, run.count - done);
      decode({run.data, run.type, run.first + done, count, run.prefetch}, floats.data());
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
  if (step == 1 || count == 1) return decode({array.data, array.type, first, count, prefetch}, out);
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
    decode({gathered.data(), array.type, 0, piece}, out + done);
  }
}

// The bytes from a line to one that is far enough on for its prefetch to arrive in time.
int64_t prefetch_distance(const Array& array, int64_t count) {
  constexpr int64_t kBitsAhead = 2048 * 8;
  const int64_t lines = std::clamp<int64_t>(kBitsAhead / (count * array.bits), 4, 8);
  return lines * array.stride * array.bits / 8;
}

void apply_groups(GroupOp op, const Array& array, Range lines, Range along, float* out,
                  int64_t stride) {
  std::array<float, kPiece> buffer;
  for (int64_t k = along.begin; k < along.end; k += kPiece) {
    const int64_t count = along.part(k, kPiece).size();
    const int64_t first_group = k / array.depth_group;
    const int64_t groups = (k + count - 1) / array.depth_group - first_group + 1;
    const int64_t prefetch = prefetch_distance(array, groups);
    GroupNumbers numbers{buffer.data(), array.depth_group,
                         (first_group + 1) * array.depth_group - k};
    int64_t line_group = lines.begin / array.group;
    for (int64_t i = lines.begin; i < lines.end; ++line_group) {
      const int64_t first =
          array.offset + line_group * array.stride + first_group * array.depth_stride;
      if (array.type == ElementType::F32 && array.depth_stride == 1) {
        numbers.numbers = reinterpret_cast<const float*>(array.data) + first;
        __builtin_prefetch(array.data + first * sizeof(float) + prefetch);
      } else {
        read_line(array, first, groups, prefetch, buffer.data());
      }
      for (; i < std::min(lines.end, (line_group + 1) * array.group); ++i) {
        float* line = out + (i - lines.begin) * stride + (k - along.begin);
        NYBBLE_FOR_THIS_CPU(apply_to_groups)(op, numbers, line, count);
      }
    }
  }
}

template <class T>
void read_lines(const Matrix& matrix, Range lines, Range along, T* out, int64_t stride) {
  const Array& values = matrix.values;
  const int64_t first =
      values.offset + lines.begin * values.stride + along.begin * values.depth_stride;
  if (values.depth_stride == 1 && values.stride == along.size() && stride == along.size()) {
    read_line(values, first, lines.size() * along.size(), 2048, out);
  } else {
    const int64_t prefetch = prefetch_distance(values, along.size());
    for (int64_t i = 0; i < lines.size(); ++i) {
      read_line(values, first + i * values.stride, along.size(), prefetch, out + i * stride);
    }
  }
  if constexpr (std::is_same_v<T, float>) {
    if (matrix.zero) apply_groups(GroupOp::Subtract, matrix.zero, lines, along, out, stride);
    if (matrix.scale) apply_groups(GroupOp::Multiply, matrix.scale, lines, along, out, stride);
    if (matrix.bias) apply_groups(GroupOp::Add, matrix.bias, lines, along, out, stride);
  }
}

template <class T>
bool stores_plainly(const Matrix& matrix) {
  return matrix.values.bits == 8 * sizeof(T) &&
         is_float(matrix.values.type) == std::is_floating_point_v<T> && !matrix.zero &&
         !matrix.scale && !matrix.bias;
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
  constexpr int64_t kLines = 256;
  constexpr int64_t kAlong = 16;
  alignas(64) std::array<T, kLines * kAlong> buffer;
  const Matrix transposed = matrix.transposed();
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

template <class T>
void read_block(const Matrix& matrix, Range lines, Range along, T* out, int64_t stride) {
  if (matrix.source != nullptr) {
    (*matrix.source)(
        {matrix.batch, lines.begin, lines.size(), along.begin, along.size(), out, stride});
  } else if (matrix.values.stride == 1 && matrix.values.depth_stride != 1 && lines.size() > 1) {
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
