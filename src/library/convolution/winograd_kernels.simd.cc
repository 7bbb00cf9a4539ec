#include "library/convolution/winograd_kernels.h"

#include <algorithm>

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

using Floats = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kPanelWidth = kRegisters / 8 * kWidth;

NYBBLE_INLINE void spread_taps(Floats a, Floats b, Floats c, Floats (&out)[4]) {
  out[0] = a;
  out[1] = (a + c + b) * 0.5F;
  out[2] = (a + c - b) * 0.5F;
  out[3] = c;
}

void spread_weights(const float* weights, int64_t tap_stride, int64_t columns, Places panels) {
  for (int64_t j = 0; j < columns; j += kWidth) {
    float* out = panels.data + j / kPanelWidth * panels.stride + j % kPanelWidth;
    Floats down[3][4];
    NYBBLE_UNROLL
    for (int x = 0; x < 3; ++x) {
      const float* from = weights + x * tap_stride + j;
      spread_taps(load_some(from, columns - j), load_some(from + 3 * tap_stride, columns - j),
                  load_some(from + 6 * tap_stride, columns - j), down[x]);
    }
    NYBBLE_UNROLL
    for (int y = 0; y < 4; ++y) {
      Floats across[4];
      spread_taps(down[0][y], down[1][y], down[2][y], across);
      NYBBLE_UNROLL
      for (int x = 0; x < 4; ++x, out += panels.place_stride) store(out, across[x]);
    }
  }
}

// `pixel(y, x)` gives a vector of the tile's input.
template <class Pixel>
NYBBLE_INLINE void spread_tile(Pixel pixel, float* out, int64_t place_stride) {
  const auto store_row = [&](auto value) __attribute__((always_inline)) {
    const Floats b = value(1);
    const Floats c = value(2);
    store(out, value(0) - c);
    store(out + place_stride, b + c);
    store(out + 2 * place_stride, c - b);
    store(out + 3 * place_stride, b - value(3));
    out += 4 * place_stride;
  };
  Floats upper[4];
  Floats lower[4];
  NYBBLE_UNROLL
  for (int x = 0; x < 4; ++x) {
    upper[x] = pixel(1, x);
    lower[x] = pixel(2, x);
  }
  store_row([&](int x) __attribute__((always_inline)) { return pixel(0, x) - lower[x]; });
  store_row([&](int x) __attribute__((always_inline)) { return upper[x] + lower[x]; });
  store_row([&](int x) __attribute__((always_inline)) { return lower[x] - upper[x]; });
  store_row([&](int x) __attribute__((always_inline)) { return upper[x] - pixel(3, x); });
}

void spread_input(const float* image, const TileStrip& shared, Places out) {
  const TileStrip strip = shared;
  const int64_t line = strip.width * strip.stride;
  for (int64_t tile = 0; tile < strip.tiles; ++tile, out.data += out.stride) {
    const int64_t left = strip.left + 2 * tile;
    const int64_t corner = strip.top * line + left * strip.stride;
    uint32_t inside = 0;
    NYBBLE_UNROLL
    for (int i = 0; i < 4; ++i) {
      inside |= static_cast<uint32_t>(strip.top + i >= 0 && strip.top + i < strip.height) << i;
      inside |= static_cast<uint32_t>(left + i >= 0 && left + i < strip.width) << (4 + i);
    }
    int64_t j = 0;
    for (; inside == 0xff && j + kWidth <= strip.features; j += kWidth) {
      spread_tile(
          [&](int y, int x) __attribute__((always_inline)) {
            return load(image + corner + y * line + x * strip.stride + j);
          },
          out.data + j, out.place_stride);
    }
    for (; j < strip.features; j += kWidth) {
      const auto pixel = [&](int y, int x) __attribute__((always_inline)) {
        const uint32_t both = 1U << y | 16U << x;
        return (inside & both) != both
                   ? Floats{}
                   : load_some(image + (corner + y * line + x * strip.stride + j),
                               strip.features - j);
      };
      spread_tile(pixel, out.data + j, out.place_stride);
    }
  }
}

bool collect_output(Places sums, const TileStrip& shared, float* image) {
  const TileStrip strip = shared;
  const int64_t line = strip.width * strip.stride;
  const bool has_lower = strip.top + 1 < strip.height;
  Vec<uint32_t> unusual{};
  for (int64_t tile = 0; tile < strip.tiles; ++tile, sums.data += sums.stride) {
    const int64_t left = strip.left + 2 * tile;
    const bool has_right = left + 1 < strip.width;
    float* out = image + strip.top * line + left * strip.stride;
    for (int64_t j = 0; j < strip.features; j += kWidth) {
      Floats across[4][2];
      const float* from = sums.data + j;
      NYBBLE_UNROLL
      for (int y = 0; y < 4; ++y, from += 4 * sums.place_stride) {
        const Floats b = load(from + sums.place_stride);
        const Floats c = load(from + 2 * sums.place_stride);
        across[y][0] = load(from) + (b + c);
        across[y][1] = (b - c) - load(from + 3 * sums.place_stride);
      }
      const auto put = [&](float* to, Floats value) __attribute__((always_inline)) {
        unusual |= as<Vec<uint32_t>>(value * 0);
        store_some(to, value, strip.features - j);
      };
      NYBBLE_UNROLL
      for (int x = 0; x < 2; ++x) {
        if (x == 1 && !has_right) break;
        float* to = out + x * strip.stride + j;
        put(to, across[0][x] + (across[1][x] + across[2][x]));
        if (has_lower) put(to + line, (across[1][x] - across[2][x]) - across[3][x]);
      }
    }
  }
  return sum_lanes((unusual << 1) >> 24) == 0;
}

NYBBLE_INLINE void spread_pair(Floats a, Floats b, Floats (&out)[4]) {
  out[0] = a;
  out[1] = a + b;
  out[2] = a - b;
  out[3] = -b;
}

void spread_slopes(const float* image, const TileStrip& shared, Places panels) {
  const TileStrip strip = shared;
  for (int64_t tile = 0; tile < strip.tiles; ++tile, panels.data += kPanelWidth) {
    const int64_t left = strip.left + 2 * tile;
    for (int64_t j = 0; j < strip.features; j += kWidth) {
      const auto pixel = [&](int64_t y, int64_t x) __attribute__((always_inline)) {
        if (y == strip.height || x == strip.width) return Floats{};
        return load_some(image + (y * strip.width + x) * strip.stride + j, strip.features - j);
      };
      Floats down[2][4];
      NYBBLE_UNROLL
      for (int x = 0; x < 2; ++x)
        spread_pair(pixel(strip.top, left + x), pixel(strip.top + 1, left + x), down[x]);
      float* out = panels.data + j / kPanelWidth * panels.stride + j % kPanelWidth;
      NYBBLE_UNROLL
      for (int y = 0; y < 4; ++y) {
        Floats across[4];
        spread_pair(down[0][y], down[1][y], across);
        NYBBLE_UNROLL
        for (int x = 0; x < 4; ++x, out += panels.place_stride) store(out, across[x]);
      }
    }
  }
}

NYBBLE_INLINE void collect_taps(const Floats (&places)[4], Floats (&out)[3]) {
  const Floats mean = (places[1] + places[2]) * 0.5F;
  out[0] = places[0] + mean;
  out[1] = (places[1] - places[2]) * 0.5F;
  out[2] = places[3] + mean;
}

void collect_weights(Places sums, int64_t columns, float* weights, int64_t tap_stride) {
  for (int64_t j = 0; j < columns; j += kWidth) {
    Floats across[4][3];
    NYBBLE_UNROLL
    for (int y = 0; y < 4; ++y) {
      const auto place = [&](int x) __attribute__((always_inline)) {
        return load(sums.data + (4 * y + x) * sums.place_stride + j);
      };
      collect_taps({place(0), place(1), place(2), place(3)}, across[y]);
    }
    NYBBLE_UNROLL
    for (int x = 0; x < 3; ++x) {
      Floats down[3];
      collect_taps({across[0][x], across[1][x], across[2][x], across[3][x]}, down);
      NYBBLE_UNROLL
      for (int y = 0; y < 3; ++y)
        store_some(weights + (3 * y + x) * tap_stride + j, down[y], columns - j);
    }
  }
}

}  // namespace

const WinogradKernels& winograd_kernels() {
  static constexpr WinogradKernels kKernels{spread_weights, spread_input, collect_output,
                                            spread_slopes, collect_weights};
  return kKernels;
}

NYBBLE_SIMD_END
