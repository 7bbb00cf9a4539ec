#include "opt/convolution_routine.h"

namespace nybble::opt {
namespace {

class ConvolutionRoutine final : public ir::Routine {
 public:
  ConvolutionRoutine(const library::WindowProductSpec& spec, const Machine& machine)
      : spec_(spec), product_(spec, machine) {}

  std::string describe() const override { return "convolution " + spec_.describe(); }

  void run(const ir::RoutineCall& call) const override {
    product_.run(call.inputs[0], call.inputs[1], {call.outputs[0], call.sink}, call.pool);
  }

  double flops() const override {
    return 2.0 * rows() * spec_.groups * spec_.columns * product(spec_.depth.sizes);
  }

  // Windows overlap within an image, so the input divides only between images.
  std::vector<ir::Cut> cuts(const ir::Node& node) const override {
    if (product_.least_part() == 0) return {};
    const Walk reads{
        concat(concat(spec_.rows.sizes, Dims{spec_.groups}), spec_.depth.sizes),
        concat(concat(spec_.rows.strides, Dims{spec_.group_stride}), spec_.depth.strides)};
    const int64_t images =
        parts_in_turn(reads, spec_.rows.sizes.size(), spec_.offset, node.operands[0].count());
    return {{rows(), product_.least_part(), {images, 1, rows()}}};
  }

  void run_part(const ir::RoutineCall& call, size_t /*cut*/, int64_t first,
                int64_t end) const override {
    product_.run_part(call.inputs[0], call.inputs[1], {call.outputs[0], call.sink}, first, end);
  }

  int64_t line_length() const override { return product_.line_length(); }

 private:
  int64_t rows() const { return product(spec_.rows.sizes); }

  library::WindowProductSpec spec_;
  library::WindowProduct product_;
};

}  // namespace

std::shared_ptr<const ir::Routine> convolution_routine(const library::WindowProductSpec& spec,
                                                       const Machine& machine) {
  return std::make_shared<ConvolutionRoutine>(spec, machine);
}

}  // namespace nybble::opt
