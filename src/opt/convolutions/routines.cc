#include "opt/convolutions/routines.h"

#include "base/arithmetic.h"

namespace nybble::opt {
namespace {

class ConvolutionRoutine final : public ir::Routine {
 public:
  ConvolutionRoutine(const library::WindowProductSpec& spec, int64_t images, const Machine& machine)
      : product_(spec, machine), images_(images) {}

  std::string describe() const override { return "convolution " + product_.spec().describe(); }

  void run(const ir::RoutineCall& call) const override {
    product_.run(call.inputs[0], call.inputs[1], {call.outputs[0], call.sink}, call.pool);
  }

  double flops() const override {
    const library::WindowProductSpec& spec = product_.spec();
    return 2.0 * spec.rows() * spec.groups * spec.columns * spec.depth();
  }

  // Windows overlap within an image, so the input divides only between images.
  std::vector<ir::Cut> cuts(const ir::Node& /*node*/) const override {
    if (product_.least_part() == 0) return {};
    const int64_t rows = product_.spec().rows();
    return {{rows, product_.least_part(), {images_, 1, rows}}};
  }

  void run_part(const ir::RoutineCall& call, size_t /*cut*/, int64_t first,
                int64_t end) const override {
    product_.run_part(call.inputs[0], call.inputs[1], {call.outputs[0], call.sink}, first, end);
  }

  int64_t line_length() const override { return product_.line_length(); }

 private:
  library::WindowProduct product_;
  int64_t images_;
};

class DepthwiseRoutine final : public ir::Routine {
 public:
  explicit DepthwiseRoutine(const library::DepthwiseSpec& spec) : spec_(spec) {}

  std::string describe() const override {
    return fmt::format("depthwise convolution images={} height={} width={} features={}",
                       spec_.images, spec_.height.describe(), spec_.width.describe(),
                       spec_.features);
  }

  void run(const ir::RoutineCall& call) const override {
    constexpr double kTaskFlops = 1e5;
    const auto grain = static_cast<int64_t>(kTaskFlops * rows() / flops()) + 1;
    call.pool.parallel_ranges(rows(), grain,
                              [&](int64_t first, int64_t end) { run_part(call, 0, first, end); });
  }

  double flops() const override {
    return 2.0 * rows() * row_length() * spec_.height.taps * spec_.width.taps;
  }

  std::vector<ir::Cut> cuts(const ir::Node& /*node*/) const override {
    return {{rows(), 1, {spec_.images, 1, rows()}}};
  }

  void run_part(const ir::RoutineCall& call, size_t /*cut*/, int64_t first,
                int64_t end) const override {
    for (int64_t row = first; row < end; ++row) {
      convolve_(spec_, reinterpret_cast<const float*>(call.inputs[0]),
                reinterpret_cast<const float*>(call.inputs[1]),
                reinterpret_cast<float*>(call.outputs[0]), row);
      if (call.sink != nullptr)
        call.sink->take({row * row_length(), spec_.features, spec_.features, spec_.width.outputs});
    }
  }

  int64_t line_length() const override { return spec_.features; }

 private:
  int64_t rows() const { return spec_.images * spec_.height.outputs; }
  int64_t row_length() const { return spec_.width.outputs * spec_.features; }

  library::DepthwiseSpec spec_;
  library::DepthwiseRow convolve_ = library::depthwise_row_for_this_cpu();
};

}  // namespace

std::shared_ptr<const ir::Routine> convolution_routine(const library::WindowProductSpec& spec,
                                                       int64_t images, const Machine& machine) {
  return std::make_shared<ConvolutionRoutine>(spec, images, machine);
}

std::shared_ptr<const ir::Routine> depthwise_routine(const library::DepthwiseSpec& spec) {
  return std::make_shared<DepthwiseRoutine>(spec);
}

}  // namespace nybble::opt
