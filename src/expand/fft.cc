#include "expand/fft.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/os/fork.h"
#include "ir/routine.h"
#include "library/fft/fft.h"

namespace nybble::expand {
namespace {

class FftRoutine final : public ir::Routine {
 public:
  explicit FftRoutine(library::FftSpec spec) : spec_(std::move(spec)) {}

  std::string describe() const override {
    return fmt::format("{}{}fft {} batch={} lengths={}", spec_.inverse ? "i" : "",
                       spec_.real ? "r" : "", spec_.type, spec_.batch, spec_.lengths);
  }

  // The tables grow with the length, so a program that never runs should not pay for them.
  void run(const ir::RoutineCall& call) const override {
    std::unique_lock lock(mutex_);
    if (!plan_) plan_ = library::Fft::plan(spec_);
    lock.unlock();
    plan_->run(call.inputs[0], call.outputs[0], call.pool);
  }

  double flops() const override {
    const auto size = static_cast<double>(product(spec_.lengths));
    return (spec_.real ? 2.5 : 5) * spec_.batch * size * std::log2(size);
  }

  int64_t batch() const override { return spec_.batch; }
  std::shared_ptr<const Routine> with_batch(int64_t parts) const override {
    library::FftSpec spec = spec_;
    spec.batch = parts;
    return std::make_shared<FftRoutine>(std::move(spec));
  }

 private:
  library::FftSpec spec_;
  mutable ForkSafeMutex mutex_;
  mutable std::unique_ptr<library::Fft> plan_;
};

}  // namespace

ir::Value fft(ir::Builder& builder, ir::Value x, FftKind kind, const Dims& lengths) {
  const bool real = kind == FftKind::RealForward || kind == FftKind::RealInverse;
  const bool inverse = kind == FftKind::Inverse || kind == FftKind::RealInverse;
  const ElementType part = real_type(x.type());
  require(is_complex(x.type()) != (kind == FftKind::RealForward), "this FFT cannot take {}",
          x.shape());
  Shape spectrum{complex_type(part), x.dims()};
  require(!lengths.empty() && lengths.size() <= std::min(3, x.rank()),
          "an FFT of {} cannot have the lengths {}", x.shape(), lengths);
  const auto batch_rank = x.rank() - lengths.size();
  const Dims batch(x.dims().begin(), x.dims().begin() + batch_rank);
  // The specification gives the lengths of a complex transform no meaning but their number.
  const Dims sizes = real ? lengths : Dims(x.dims().begin() + batch_rank, x.dims().end());
  const Shape signal{real ? part : spectrum.type, concat(batch, sizes)};
  validate(signal);
  spectrum.dims = signal.dims;
  if (real && sizes.back() > 0) spectrum.dims.back() = sizes.back() / 2 + 1;
  require(x.shape() == (inverse ? spectrum : signal), "an FFT of lengths {} takes {}, not {}",
          lengths, inverse ? spectrum : signal, x.shape());

  const auto routine =
      std::make_shared<FftRoutine>(library::FftSpec{part, product(batch), sizes, inverse, real});
  return ir::call_routine(builder, routine, {x}, {inverse ? signal : spectrum})[0];
}

}  // namespace nybble::expand
