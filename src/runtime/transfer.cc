#include "runtime/transfer.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/packing.h"

namespace nybble::runtime {
namespace {

// In bytes, or in packed elements: a multiple of 8 of those starts on a byte at every width.
constexpr int64_t kGrain = int64_t{128} << 10;
// A tile that is transposed passes through this much of the first-level cache.
constexpr int64_t kTileBytes = int64_t{16} << 10;

struct Axis {
  int64_t size = 1;
  int64_t from_stride = 0;
  int64_t to_stride = 0;
};

// Outermost first on the side that is written, with neighbours merged where both sides allow.
std::vector<Axis> merged_axes(const Dims& dims, std::span<const int64_t> from_strides,
                              std::span<const int64_t> to_strides) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1) axes.push_back({dims[i], from_strides[i], to_strides[i]});
  }
  std::sort(axes.begin(), axes.end(), [](const Axis& a, const Axis& b) {
    return std::abs(a.to_stride) > std::abs(b.to_stride);
  });
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (!merged.empty() && merged.back().from_stride == axis.size * axis.from_stride &&
        merged.back().to_stride == axis.size * axis.to_stride) {
      merged.back() = {merged.back().size * axis.size, axis.from_stride, axis.to_stride};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

template <int Size>
void copy_tile(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  const bool contiguous = columns.from_stride == Size && columns.to_stride == Size;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from_stride, to += rows.to_stride) {
    if (contiguous) {
      std::memcpy(to, from, columns.size * Size);
      continue;
    }
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.size; ++column) {
      std::memcpy(to + column * columns.to_stride, from + column * columns.from_stride, Size);
    }
  }
}

// Reads whole rows of one side and writes whole rows of the other. Going directly would walk
// down a column, whose lines share one cache set when the rows' length is a power of two.
template <int Size>
void transpose_tile(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  alignas(64) std::byte staged[kTileBytes];
  const int64_t pitch = rows.size * Size;
  copy_tile<Size>(from, staged, {columns.size, columns.from_stride, pitch},
                  {rows.size, rows.from_stride, Size});
  copy_tile<Size>(staged, to, {rows.size, Size, rows.to_stride},
                  {columns.size, pitch, columns.to_stride});
}

template <int Size = 1>
auto tile_copier(int64_t element_size, bool transposes) {
  if constexpr (Size < 16) {
    if (element_size > Size) return tile_copier<2 * Size>(element_size, transposes);
  }
  return transposes ? transpose_tile<Size> : copy_tile<Size>;
}

Axis take_axis(std::vector<Axis>& axes, std::vector<Axis>::iterator position) {
  const Axis axis = *position;
  axes.erase(position);
  return axis;
}

// Tiles span the axis that is written fastest and, of the others, the one that is read fastest.
void copy_strided(std::vector<Axis> axes, int64_t element_size, const std::byte* from,
                  std::byte* to, ThreadPool& pool) {
  const Axis columns = axes.empty() ? Axis() : take_axis(axes, axes.end() - 1);
  const auto reads_faster = [](const Axis& a, const Axis& b) {
    return std::abs(a.from_stride) < std::abs(b.from_stride);
  };
  const Axis rows = axes.empty()
                        ? Axis()
                        : take_axis(axes, std::min_element(axes.begin(), axes.end(), reads_faster));
  const bool transposes = rows.from_stride != 0 && reads_faster(rows, columns);
  const int64_t side = element_size <= 4 ? 64 : 32;
  const int64_t width = std::min(columns.size, transposes ? side : kGrain / element_size);
  const int64_t height = std::clamp<int64_t>(kTileBytes / (width * element_size), 1, rows.size);

  axes.push_back({ceil_div(rows.size, height), height * rows.from_stride, height * rows.to_stride});
  axes.push_back(
      {ceil_div(columns.size, width), width * columns.from_stride, width * columns.to_stride});
  int64_t tiles = 1;
  for (const Axis& axis : axes) tiles *= axis.size;

  const auto copy = tile_copier(element_size, transposes);
  const int64_t grain = ceil_div(kGrain / 4, width * height * element_size);
  pool.parallel_ranges(tiles, grain, [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      int64_t from_offset = 0;
      int64_t to_offset = 0;
      int64_t rest = tile;
      for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= axis->size, ++axis) {
        from_offset += rest % axis->size * axis->from_stride;
        to_offset += rest % axis->size * axis->to_stride;
      }
      const int64_t across = axes.back().size;
      const int64_t first_row = tile / across % axes[axes.size() - 2].size * height;
      const int64_t first_column = tile % across * width;
      copy(from + from_offset, to + to_offset,
           {std::min(height, rows.size - first_row), rows.from_stride, rows.to_stride},
           {std::min(width, columns.size - first_column), columns.from_stride, columns.to_stride});
    }
  });
}

Dims dense_strides(const Shape& shape) {
  Dims strides = row_major_strides(shape.dims);
  for (int64_t& stride : strides) stride *= host_element_size(shape.type);
  return strides;
}

}  // namespace

bool is_dense(const Shape& shape, std::span<const int64_t> byte_strides) {
  if (byte_strides.empty() || shape.count() == 0) return true;
  int64_t stride = host_element_size(shape.type);
  for (int axis = shape.rank() - 1; axis >= 0; stride *= shape.dims[axis--]) {
    if (shape.dims[axis] != 1 && byte_strides[axis] != stride) return false;
  }
  return true;
}

void copy_from_host(const Shape& shape, const std::byte* host,
                    std::span<const int64_t> byte_strides, std::byte* ours, ThreadPool& pool) {
  const int bits = bit_width(shape.type);
  if (!is_dense(shape, byte_strides)) {
    const Memory unpacked = is_packed(shape.type) ? Memory::allocate(shape.count()) : Memory();
    copy_strided(merged_axes(shape.dims, byte_strides, dense_strides(shape)),
                 host_element_size(shape.type), host, unpacked ? unpacked.data() : ours, pool);
    if (unpacked) copy_from_host(shape, unpacked.data(), {}, ours, pool);
  } else if (is_packed(shape.type)) {
    pool.parallel_ranges(shape.count(), kGrain, [&](int64_t begin, int64_t end) {
      pack(host + begin, end - begin, bits, ours + begin * bits / 8);
    });
  } else {
    copy_bytes(host, ours, shape.bytes(), pool);
  }
}

void copy_to_host(const Shape& shape, const std::byte* ours, std::byte* host,
                  std::span<const int64_t> byte_strides, ThreadPool& pool) {
  const int bits = bit_width(shape.type);
  if (!is_dense(shape, byte_strides)) {
    const Memory unpacked = is_packed(shape.type) ? Memory::allocate(shape.count()) : Memory();
    if (unpacked) copy_to_host(shape, ours, unpacked.data(), {}, pool);
    copy_strided(merged_axes(shape.dims, dense_strides(shape), byte_strides),
                 host_element_size(shape.type), unpacked ? unpacked.data() : ours, host, pool);
  } else if (is_packed(shape.type)) {
    pool.parallel_ranges(shape.count(), kGrain, [&](int64_t begin, int64_t end) {
      unpack(ours + begin * bits / 8, end - begin, bits, host + begin);
    });
  } else {
    copy_bytes(ours, host, shape.bytes(), pool);
  }
}

void copy_bytes(const std::byte* from, std::byte* to, int64_t size, ThreadPool& pool) {
  if (size == 0) return;
  pool.parallel_ranges(size, kGrain, [&](int64_t begin, int64_t end) {
    std::memcpy(to + begin, from + begin, end - begin);
  });
}

Memory duplicate(const Memory& memory, ThreadPool& pool) {
  Memory copy = Memory::allocate(memory.size());
  copy_bytes(memory.data(), copy.data(), memory.size(), pool);
  return copy;
}

}  // namespace nybble::runtime
