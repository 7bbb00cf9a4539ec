#include "opt/convolutions/routines.h"

#include "base/arithmetic.h"

namespace nybble::opt {
namespace {

const float* floats(const std::byte* data) { return reinterpret_cast<const float*>(data); }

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
    const int64_t threads = call.pool.threads();
    const int64_t bands = spec_.images * ceil_div(spec_.height.outputs, kBandRows);
    const int64_t most = std::min(rows(), static_cast<int64_t>(flops() / kTaskFlops) + 1);
    const int64_t parts = std::min(round_up(std::min(bands, 8 * threads), threads), most);
    call.pool.parallel_for(parts, [&](int64_t part) {
      run_part(call, 0, rows() * part / parts, rows() * (part + 1) / parts);
    });
  }

  double flops() const override {
    return 2.0 * rows() * row_length() * spec_.height.taps * spec_.width.taps;
  }

  std::vector<ir::Cut> cuts(const ir::Node& /*node*/) const override {
    return {{rows(), 3, {spec_.images, 1, rows()}}};
  }

  void run_part(const ir::RoutineCall& call, size_t /*cut*/, int64_t first,
                int64_t end) const override {
    const int64_t height = spec_.height.outputs;
    while (first < end) {
      const int64_t image = first / height;
      const int64_t count =
          library::even_block(std::min(end, (image + 1) * height) - first, kBandRows, 1);
      convolve_(
          spec_,
          floats(call.inputs[0]) + image * spec_.height.size * spec_.width.size * spec_.features,
          floats(call.inputs[1]),
          reinterpret_cast<float*>(call.outputs[0]) + image * height * row_length(),
          {first % height, first % height + count});
      if (call.sink != nullptr)
        call.sink->take(
            {first * row_length(), spec_.features, spec_.features, count * spec_.width.outputs});
      first += count;
    }
  }

  int64_t line_length() const override { return spec_.features; }

 private:
  // Each band copies the lines around it too.
  static constexpr int64_t kBandRows = 14;

  int64_t rows() const { return spec_.images * spec_.height.outputs; }
  int64_t row_length() const { return spec_.width.outputs * spec_.features; }

  library::DepthwiseSpec spec_;
  library::DepthwiseRows convolve_ = library::depthwise_rows_for_this_cpu();
};

class WinogradWeights final : public ir::Routine {
 public:
  explicit WinogradWeights(const library::Winograd& winograd) : winograd_(winograd) {}

  std::string describe() const override {
    return fmt::format("winograd weights {}x{}", winograd_.spec().features,
                       winograd_.spec().columns);
  }
  void run(const ir::RoutineCall& call) const override {
    winograd_.prepare(floats(call.inputs[0]), reinterpret_cast<float*>(call.outputs[0]), call.pool);
  }
  double flops() const override { return 16.0 * winograd_.prepared_count(); }

 private:
  library::Winograd winograd_;
};

class WinogradRoutine final : public ir::Routine {
 public:
  explicit WinogradRoutine(const library::Winograd& winograd) : winograd_(winograd) {}

  std::string describe() const override { return "winograd convolution " + spec().describe(); }
  void run(const ir::RoutineCall& call) const override {
    winograd_.run(arrays_of(call), call.pool);
  }
  double flops() const override { return spec().flops(); }

  std::vector<ir::Cut> cuts(const ir::Node& /*node*/) const override {
    const int64_t units = spec().tiles() / unit_tiles();
    return {{units,
             ceil_div(library::Winograd::kLeastTiles, unit_tiles()),
             {spec().images, 1, 1, units}}};
  }

  void run_part(const ir::RoutineCall& call, size_t /*cut*/, int64_t first,
                int64_t end) const override {
    winograd_.run_part(arrays_of(call), {first * unit_tiles(), end * unit_tiles()},
                       {0, spec().columns});
  }

  int64_t line_length() const override { return spec().columns; }

 private:
  const library::WinogradSpec& spec() const { return winograd_.spec(); }
  // A row of tiles, if those are all equal, or else an image.
  int64_t unit_tiles() const {
    return spec().tiles_across() * (spec().height.outputs % 2 == 0 ? 1 : spec().tiles_down());
  }
  static library::Winograd::Arrays arrays_of(const ir::RoutineCall& call) {
    return {floats(call.inputs[0]),
            floats(call.inputs[1]),
            floats(call.inputs[2]),
            {call.outputs[0], call.sink}};
  }

  library::Winograd winograd_;
};

class GradientRoutine final : public ir::Routine {
 public:
  explicit GradientRoutine(library::WinogradGradient gradient) : gradient_(std::move(gradient)) {}

  std::string describe() const override {
    return "winograd gradient " + gradient_.spec().describe();
  }
  void run(const ir::RoutineCall& call) const override {
    gradient_.run(
        {floats(call.inputs[0]), floats(call.inputs[1]), reinterpret_cast<float*>(call.outputs[0])},
        call.pool);
  }
  double flops() const override { return gradient_.spec().flops(); }

 private:
  library::WinogradGradient gradient_;
};

}  // namespace

std::shared_ptr<const ir::Routine> gradient_routine(const library::WinogradGradient& gradient) {
  return std::make_shared<GradientRoutine>(gradient);
}

ir::Value call_winograd(ir::Builder& builder, const library::Winograd& winograd, ir::Value input,
                        ir::Value weights, const Shape& result) {
  const ir::Value prepared =
      ir::call_routine(builder, std::make_shared<WinogradWeights>(winograd), {weights},
                       {{result.type, {winograd.prepared_count()}}})[0];
  return ir::call_routine(builder, std::make_shared<WinogradRoutine>(winograd),
                          {input, weights, prepared}, {result})[0];
}

std::shared_ptr<const ir::Routine> convolution_routine(const library::WindowProductSpec& spec,
                                                       int64_t images, const Machine& machine) {
  return std::make_shared<ConvolutionRoutine>(spec, images, machine);
}

std::shared_ptr<const ir::Routine> depthwise_routine(const library::DepthwiseSpec& spec) {
  return std::make_shared<DepthwiseRoutine>(spec);
}

}  // namespace nybble::opt
