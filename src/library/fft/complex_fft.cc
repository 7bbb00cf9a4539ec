#include "library/fft/complex_fft.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "library/fft/roots.h"

namespace nybble::library {
namespace {

constexpr int64_t kElementsPerTask = 4096;

template <class T>
int64_t lanes() {
  return NYBBLE_FOR_THIS_CPU(FftSteps<T>::lanes)();
}

// Their product falls short of a length that has too large a prime factor.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  const auto take = [&](int radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  };
  for (; length % 8 == 0 && length % 32 != 16; length /= 8) radices.push_back(8);
  take(4);
  take(2);
  for (int radix = 3; radix <= std::min<int64_t>(kMaxRadix, length); radix += 2) take(radix);
  return radices;
}

bool is_smooth(int64_t length) {
  for (const int radix : radices_of(length)) length /= radix;
  return length == 1;
}

// The least length from `least` on that is fast and splits into whole vectors.
int64_t fast_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (const int64_t odd : {1, 3, 5, 9, 15, 25}) {
    int64_t length = 64 * odd;
    while (length < least) length *= 2;
    best = std::min(best, length);
  }
  return best;
}

template <class T>
FftPasses<T> plan_passes(int64_t length) {
  const Roots roots(length);
  FftPasses<T> plan{length};
  int64_t done = 1;
  for (const int radix : radices_of(length)) {
    FftPass<T>& pass = plan.passes.emplace_back(FftPass<T>{radix});
    for (int k = 0; k < radix; ++k) pass.roots.push_back(roots.at<T>(length / radix * k));
    for (int64_t group = 0; group < length / radix; group += done) {
      for (int k = 1; k < radix; ++k) pass.twiddles.push_back(roots.at<T>(group * k));
    }
    done *= radix;
  }
  return plan;
}

template <class T>
void run_passes(const FftPasses<T>& plan, const FftJob<T>& job, ThreadPool& pool) {
  const int64_t grain = round_up(ceil_div(kElementsPerTask, plan.length), lanes<T>());
  pool.parallel_ranges(job.count, grain, [&](int64_t begin, int64_t end) {
    NYBBLE_FOR_THIS_CPU(FftSteps<T>::transform)(plan, job, begin, end);
  });
}

// Each line takes one lane.
template <class T>
class DirectFft final : public ComplexFft<T> {
 public:
  explicit DirectFft(int64_t length) : plan_(plan_passes<T>(length)) {}
  void run(const FftJob<T>& job, ThreadPool& pool) const override { run_passes(plan_, job, pool); }

 private:
  FftPasses<T> plan_;
};

// A line is a matrix whose columns are transformed, transposed, and transformed again. One line
// then fills the lanes and the threads, and the work stays in cache.
template <class T>
class TwoStepFft final : public ComplexFft<T> {
 public:
  TwoStepFft(int64_t height, int64_t width)
      : first_(plan_passes<T>(height)), second_(plan_passes<T>(width)) {
    const Roots roots(height * width);
    const int64_t group = lanes<T>();
    first_.lane_twiddles.resize(2 * group * height);
    for (int64_t k = 0; k < height; ++k) {
      for (int64_t lane = 0; lane < std::min(group, width); ++lane) {
        const std::complex<T> root = roots.at<T>(k * lane);
        first_.lane_twiddles[2 * k * group + lane] = root.real();
        first_.lane_twiddles[(2 * k + 1) * group + lane] = root.imag();
      }
    }
    first_.group_twiddles.reserve(ceil_div(width, group) * height);
    for (int64_t line = 0; line < width; line += group) {
      for (int64_t k = 0; k < height; ++k) first_.group_twiddles.push_back(roots.at<T>(k * line));
    }
  }

  void run(const FftJob<T>& job, ThreadPool& pool) const override {
    const int64_t height = first_.length;
    const int64_t width = second_.length;
    share_transforms(pool, job.count, height * width, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const std::complex<T>* from = job.from.from_line(line).data;
        std::complex<T>* to = job.to.from_line(line).data;
        run_passes<T>(first_, {{from, 1, width}, {to, height, 1}, width, job.inverse}, pool);
        run_passes<T>(second_, {{to, 1, height}, {to, 1, height}, height, job.inverse, job.scale},
                      pool);
      }
    });
  }

 private:
  FftPasses<T> first_;
  FftPasses<T> second_;
};

// Any length, as a circular convolution with a chirp at a fast length.
template <class T>
class BluesteinFft final : public ComplexFft<T> {
  using Complex = std::complex<T>;

 public:
  explicit BluesteinFft(int64_t length)
      : length_(length),
        padded_(fast_length(2 * length - 1)),
        fft_(ComplexFft<T>::for_rows(padded_, 1)),
        chirp_(length),
        spectrum_(padded_) {
    const Roots roots(2 * length);
    std::vector<Complex> kernel(padded_);
    for (int64_t i = 0, square = 0; i < length; square = (square + 2 * i++ + 1) % (2 * length)) {
      chirp_[i] = roots.at<T>(square);
      kernel[i] = kernel[(padded_ - i) % padded_] = std::conj(chirp_[i]);
    }
    ThreadPool caller(1);
    transform(kernel.data(), spectrum_.data(), false, T{1} / padded_, caller);
  }

  void run(const FftJob<T>& job, ThreadPool& pool) const override {
    const auto multiply = NYBBLE_FOR_THIS_CPU(FftSteps<T>::multiply);
    share_transforms(pool, job.count, 2 * padded_, [&](int64_t begin, int64_t end) {
      const Memory scratch = Memory::allocate(2 * padded_ * sizeof(Complex));
      auto* signal = scratch.as<Complex>();
      Complex* spectrum = signal + padded_;
      for (int64_t line = begin; line < end; ++line) {
        const auto from = job.from.from_line(line);
        const auto to = job.to.from_line(line);
        for (int64_t i = 0; i < length_; ++i) signal[i] = from.data[i * from.stride];
        multiply(signal, chirp_.data(), job.inverse, signal, length_);
        std::fill(signal + length_, signal + padded_, Complex());
        transform(signal, spectrum, false, 1, pool);
        multiply(spectrum, spectrum_.data(), job.inverse, spectrum, padded_);
        transform(spectrum, signal, true, job.scale, pool);
        multiply(signal, chirp_.data(), job.inverse, signal, length_);
        for (int64_t i = 0; i < length_; ++i) to.data[i * to.stride] = signal[i];
      }
    });
  }

 private:
  void transform(const Complex* from, Complex* to, bool inverse, T scale, ThreadPool& pool) const {
    fft_->run({{from, padded_, 1}, {to, padded_, 1}, 1, inverse, scale}, pool);
  }

  int64_t length_;
  int64_t padded_;
  std::unique_ptr<ComplexFft<T>> fft_;
  std::vector<Complex> chirp_;
  std::vector<Complex> spectrum_;
};

// Roughly, in passes over one vector.
template <class T>
double cost_of_lines(int64_t length, int64_t count) {
  constexpr double kCall = 100;
  constexpr double kReadAndWrite = 4;
  constexpr int64_t kLongestInCache = 256;
  const double levels = std::log2(length) * (length > kLongestInCache ? 1.5 : 1);
  return kCall +
         static_cast<double>(ceil_div(count, lanes<T>()) * length) * (levels + kReadAndWrite);
}

}  // namespace

template <class T>
std::unique_ptr<ComplexFft<T>> ComplexFft<T>::for_columns(int64_t length) {
  if (is_smooth(length)) return std::make_unique<DirectFft<T>>(length);
  return std::make_unique<BluesteinFft<T>>(length);
}

template <class T>
std::unique_ptr<ComplexFft<T>> ComplexFft<T>::for_rows(int64_t length, int64_t count) {
  if (!is_smooth(length)) return for_columns(length);
  constexpr int64_t kLongestDirect = 2048;
  double least = length > kLongestDirect ? INFINITY : cost_of_lines<T>(length, count) / count;
  int64_t best = 1;
  for (int64_t height = 2; height * height <= length; ++height) {
    if (length % height != 0) continue;
    const int64_t width = length / height;
    // The small last term prefers squares among equals.
    const double cost = cost_of_lines<T>(height, width) + cost_of_lines<T>(width, height) + width;
    if (cost < least) std::tie(least, best) = std::pair(cost, height);
  }
  if (best == 1) return for_columns(length);
  return std::make_unique<TwoStepFft<T>>(best, length / best);
}

template class ComplexFft<float>;
template class ComplexFft<double>;

void share_transforms(ThreadPool& pool, int64_t count, int64_t size,
                      FunctionRef<void(int64_t, int64_t)> task) {
  const bool few = count < 4 * pool.threads() && size >= 4 * kElementsPerTask;
  pool.parallel_ranges(count, few ? count : ceil_div(kElementsPerTask, size), task);
}

}  // namespace nybble::library
