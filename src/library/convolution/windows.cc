#include "library/convolution/windows.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace nybble::library {
namespace {

// Follows a walk without dividing at each step.
class Cursor {
 public:
  Cursor(const Walk& walk, int64_t position) : walk_(walk) {
    for (size_t axis = walk.sizes.size(); axis-- > 0; position /= walk.sizes[axis]) {
      coordinates_[axis] = position % walk.sizes[axis];
      place_ += coordinates_[axis] * walk.strides[axis];
    }
  }

  int64_t place() const { return place_; }
  std::span<const int64_t> coordinates() const { return coordinates_; }

  // By so many steps of the last axis, and no further than its end.
  void advance(int64_t steps = 1) {
    for (size_t axis = walk_.sizes.size(); axis-- > 0; steps = 1) {
      place_ += steps * walk_.strides[axis];
      coordinates_[axis] += steps;
      if (coordinates_[axis] < walk_.sizes[axis]) break;
      place_ -= std::exchange(coordinates_[axis], 0) * walk_.strides[axis];
    }
  }

 private:
  const Walk& walk_;
  std::array<int64_t, kMaxRank> coordinates_{};
  int64_t place_ = 0;
};

struct Runs {
  const std::byte* from;
  int64_t from_stride;
  std::byte* to;
  int64_t to_stride;
  int64_t count;
  int64_t size;
};

// The size is at least kChunk. Runs are mostly too short to be worth a call to memcpy.
template <int64_t kChunk>
void copy_runs(const Runs& runs) {
  auto [from, from_stride, to, to_stride, count, size] = runs;
  for (; count > 0; --count, from += from_stride, to += to_stride) {
    if (kChunk > 64) {
      std::memcpy(to, from, size);
      continue;
    }
    for (int64_t i = 0; kChunk == 64 && i + kChunk < size; i += kChunk)
      std::memcpy(to + i, from + i, kChunk);
    if (kChunk < 64) std::memcpy(to, from, kChunk);
    std::memcpy(to + size - kChunk, from + size - kChunk, kChunk);
  }
}

auto copier_for(int64_t size) {
  return size >= 256  ? copy_runs<256>
         : size >= 64 ? copy_runs<64>
         : size >= 32 ? copy_runs<32>
         : size >= 16 ? copy_runs<16>
         : size >= 8  ? copy_runs<8>
         : size >= 4  ? copy_runs<4>
         : size >= 2  ? copy_runs<2>
                      : copy_runs<1>;
}

}  // namespace

std::string Sliding::describe() const {
  return fmt::format("{}+{}*{}+{}*{}<{}", start, outputs, output_step, taps, tap_step, size);
}

WindowSpec WindowSpec::transposed() const {
  WindowSpec other{along, lines};
  for (const Edge& edge : edges)
    other.edges.push_back({edge.along_axis, edge.line_axis, edge.sliding.transposed()});
  return other;
}

std::string WindowSpec::describe() const {
  std::string text = fmt::format("lines={}*{} along={}*{}", lines.sizes, lines.strides, along.sizes,
                                 along.strides);
  for (const Edge& edge : edges)
    text += fmt::format(" {},{}:{}", edge.line_axis, edge.along_axis, edge.sliding.describe());
  return text;
}

Windows::Windows(WindowSpec spec, int64_t element_size)
    : spec_(std::move(spec)), element_size_(element_size) {
  Walk& lines = spec_.lines;
  const auto is_edge = [&](const WindowSpec::Edge& edge) {
    return edge.line_axis + 1 == lines.sizes.size();
  };
  while (lines.sizes.size() > 1 && lines.sizes.back() == 1 &&
         std::ranges::none_of(spec_.edges, is_edge)) {
    lines.sizes.pop_back();
    lines.strides.pop_back();
  }
  auto& [sizes, strides] = spec_.along;
  std::ranges::sort(spec_.edges, {}, &WindowSpec::Edge::along_axis);
  while (!sizes.empty() && tap_elements_ == 0 && (strides.back() == run_ || sizes.back() == 1)) {
    if (!spec_.edges.empty() && spec_.edges.back().along_axis + 1 == sizes.size())
      tap_elements_ = run_;
    run_ *= sizes.back();
    sizes.pop_back();
    strides.pop_back();
  }
}

// The elements of a run that are within the array.
Range Windows::inside_of(std::span<const int64_t> line, int64_t step,
                         std::span<const int64_t> run) const {
  Range inside{0, run_};
  for (const auto& [line_axis, along_axis, sliding] : spec_.edges) {
    const int64_t output = line[line_axis] + (line_axis + 1 == spec_.lines.sizes.size() ? step : 0);
    const int64_t first = sliding.start + output * sliding.output_step;
    if (along_axis == spec_.along.sizes.size()) {
      // Taps that are neighbours in memory have a step of one.
      inside = {-first * tap_elements_, (sliding.size - first) * tap_elements_};
    } else if (const int64_t tap = first + run[along_axis] * sliding.tap_step;
               tap < 0 || tap >= sliding.size) {
      return {};
    }
  }
  return inside;
}

void Windows::copy(const std::byte* array, int64_t origin, const RowBlock& block) const {
  const int64_t line_stride = spec_.lines.strides.back();
  const int64_t row_bytes = block.stride * element_size_;
  const Cursor first_run(spec_.along, block.first_k / run_);
  Cursor lines(spec_.lines, block.first_row);
  for (int64_t row = 0; row < block.rows;) {
    // These lines differ only in their last coordinate.
    const int64_t line_count =
        std::min(block.rows - row,
                 spec_.lines.sizes.back() - lines.coordinates()[spec_.lines.sizes.size() - 1]);
    Cursor runs = first_run;
    for (int64_t k = 0, first = block.first_k % run_; k < block.depth; first = 0, runs.advance()) {
      const Range wanted{first, std::min(run_, first + block.depth - k)};
      const int64_t place = origin + lines.place() + runs.place();
      std::byte* to = static_cast<std::byte*>(block.data) + row * row_bytes + k * element_size_;
      const auto copy_if_cut = [&](int64_t line) {
        const Range inside = inside_of(lines.coordinates(), line, runs.coordinates());
        const Range kept{std::max(inside.begin, wanted.begin), std::min(inside.end, wanted.end)};
        if (kept.size() == wanted.size()) return false;
        std::memset(to + line * row_bytes, 0, wanted.size() * element_size_);
        if (kept.size() <= 0) return true;
        std::memcpy(to + line * row_bytes + (kept.begin - first) * element_size_,
                    array + (place + line * line_stride + kept.begin) * element_size_,
                    kept.size() * element_size_);
        return true;
      };
      Range whole{0, line_count};
      while (whole.size() > 0 && copy_if_cut(whole.begin)) ++whole.begin;
      while (whole.size() > 1 && copy_if_cut(whole.end - 1)) --whole.end;
      if (const int64_t size = wanted.size() * element_size_; whole.size() > 0) {
        copier_for(size)({array + (place + whole.begin * line_stride + first) * element_size_,
                          line_stride * element_size_, to + whole.begin * row_bytes, row_bytes,
                          whole.size(), size});
      }
      k += wanted.size();
    }
    row += line_count;
    lines.advance(line_count);
  }
}

}  // namespace nybble::library
