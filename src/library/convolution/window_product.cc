#include "library/convolution/window_product.h"

#include "base/error.h"

namespace nybble::library {
namespace {

bool ends_in_neighbours(const Walk& walk) {
  const Walk merged = merge_axes(walk.sizes, walk.strides);
  return !merged.strides.empty() && merged.strides.back() == 1;
}

// As in the gradient of the weights, whose rows are the input's features.
bool runs_along_rows(const WindowProductSpec& spec) {
  return spec.input_type == spec.type && ends_in_neighbours(spec.windows.lines) &&
         !ends_in_neighbours(spec.windows.along);
}

MatmulSpec matmul_of(const WindowProductSpec& spec) {
  MatmulSpec matmul{spec.type, {spec.groups}, spec.rows(), spec.columns, spec.depth()};
  matmul.lhs = {spec.input_type, spec.depth(), 1, 0, {matmul.rows * spec.depth()}};
  matmul.rhs = spec.weights;
  matmul.out = {spec.groups * spec.columns, 1, {spec.columns}};
  matmul.lhs_on_demand = true;
  matmul.lhs_source_is_transposed = runs_along_rows(spec);
  return matmul;
}

}  // namespace

std::string WindowProductSpec::describe() const {
  return fmt::format("{} of {} groups={}*{} offset={} {} columns={} weights={}@{}{}[{},{}]", type,
                     input_type, groups, group_stride, offset, windows.describe(), columns,
                     weights.type, weights.offset, weights.batch_strides, weights.stride,
                     weights.depth_stride);
}

WindowProduct::WindowProduct(WindowProductSpec spec, const Machine& machine)
    : spec_(std::move(spec)),
      matmul_(matmul_of(spec_), machine),
      windows_(runs_along_rows(spec_) ? spec_.windows.transposed() : spec_.windows,
               bit_width(spec_.input_type) / 8) {}

void WindowProduct::copy_windows(const std::byte* input, const RowBlock& block) const {
  windows_.copy(input, spec_.offset + block.batch * spec_.group_stride, block);
}

void WindowProduct::run(const std::byte* input, const std::byte* weights, const Result& result,
                        ThreadPool& pool) const {
  const auto windows = [&](const RowBlock& block) { copy_windows(input, block); };
  const RowSource source = windows;
  matmul_.run({.rhs = {{weights}}, .lhs_source = &source}, result, pool);
}

void WindowProduct::run_part(const std::byte* input, const std::byte* weights, const Result& result,
                             int64_t first, int64_t end) const {
  const auto windows = [&](const RowBlock& block) { copy_windows(input, block); };
  const RowSource source = windows;
  for (int64_t group = 0; group < spec_.groups; ++group) {
    matmul_.run_part({.rhs = {{weights}}, .lhs_source = &source}, result, Side::Rows,
                     group * spec_.rows() + first, group * spec_.rows() + end);
  }
}

}  // namespace nybble::library
