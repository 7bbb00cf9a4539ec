#include "library/fft/fft.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "library/fft/complex_fft.h"
#include "library/fft/roots.h"

namespace nybble::library {
namespace {

// Transforms real rows. One of even length is read as half as many complex numbers.
template <class T>
class RealFft {
  using Complex = std::complex<T>;

 public:
  RealFft(int64_t length, int64_t rows)
      : length_(length),
        half_(length / 2),
        inner_(length % 2 == 0 ? half_ : length),
        block_(
            round_up(ceil_div(kBlockElements, inner_), inner_ >= kMinSplitLength ? 1 : kMostLanes)),
        fft_(ComplexFft<T>::for_rows(inner_, std::min(rows, block_))) {
    if (length % 2 != 0) return;
    const Roots roots(length);
    twiddles_.resize(half_ / 2 + 1);
    for (int64_t k = 0; k <= half_ / 2; ++k) {
      const Complex root = roots.at<T>(k);
      twiddles_[k] = {root.imag() / 2, -root.real() / 2};
    }
  }

  void forward(const T* from, Complex* to, int64_t rows, ThreadPool& pool) const {
    for_blocks(rows, pool, [&](int64_t row, int64_t count, Complex* scratch) {
      const T* signal = from + row * length_;
      Complex* spectrum = to + row * (half_ + 1);
      if (length_ % 2 == 0) return forward_even(signal, scratch, spectrum, count, pool);
      Complex* full = std::copy_n(signal, count * length_, scratch);
      fft_->run({{scratch, length_, 1}, {full, length_, 1}, count}, pool);
      for (int64_t i = 0; i < count; ++i, spectrum += half_ + 1) {
        std::copy_n(full + i * length_, half_ + 1, spectrum);
        spectrum[0].imag(0);
      }
    });
  }

  // The imaginary parts that a real signal cannot have are ignored.
  void inverse(const Complex* from, T* to, int64_t rows, T scale, ThreadPool& pool) const {
    for_blocks(rows, pool, [&](int64_t row, int64_t count, Complex* scratch) {
      const Complex* spectrum = from + row * (half_ + 1);
      T* signal = to + row * length_;
      if (length_ % 2 == 0) return inverse_even(spectrum, scratch, signal, count, scale, pool);
      Complex* full = scratch;
      for (int64_t i = 0; i < count; ++i, spectrum += half_ + 1, full += length_) {
        full[0] = spectrum[0].real();
        for (int64_t k = 1; k <= half_; ++k) full[length_ - k] = std::conj(full[k] = spectrum[k]);
      }
      fft_->run({{scratch, length_, 1}, {full, length_, 1}, count, true, scale}, pool);
      for (int64_t i = 0; i < count * length_; ++i) signal[i] = full[i].real();
    });
  }

 private:
  // Rows go through all steps in blocks of this size, which stay in cache.
  static constexpr int64_t kBlockElements = 2048;
  // A row this long fills the lanes by itself.
  static constexpr int64_t kMinSplitLength = 1024;
  static constexpr int64_t kMostLanes = 16;

  void for_blocks(int64_t rows, ThreadPool& pool,
                  FunctionRef<void(int64_t row, int64_t count, Complex* scratch)> task) const {
    const int64_t size = std::min(rows, block_) * inner_;
    const int64_t copies = length_ % 2 == 0 ? 1 : 2;
    share_transforms(pool, ceil_div(rows, block_), size, [&](int64_t begin, int64_t end) {
      const Memory scratch = Memory::allocate(copies * size * sizeof(Complex));
      for (int64_t row = begin * block_; row < end * block_; row += block_) {
        task(row, std::min(block_, rows - row), scratch.as<Complex>());
      }
    });
  }

  void untangle(const Complex* from, Complex* to, bool inverse, ThreadPool& pool) const {
    pool.parallel_ranges(half_ / 2, 4 * kBlockElements, [&](int64_t begin, int64_t end) {
      NYBBLE_FOR_THIS_CPU(FftSteps<T>::untangle)(from, twiddles_.data(), inverse, to, half_,
                                                 begin + 1, end + 1);
    });
  }

  // Rows of the spectrum are of odd length, and so too badly aligned to work in.
  void forward_even(const T* from, Complex* scratch, Complex* to, int64_t rows,
                    ThreadPool& pool) const {
    fft_->run({{reinterpret_cast<const Complex*>(from), half_, 1}, {scratch, half_, 1}, rows},
              pool);
    for (int64_t row = 0; row < rows; ++row, scratch += half_, to += half_ + 1) {
      to[0] = scratch[0].real() + scratch[0].imag();
      to[half_] = scratch[0].real() - scratch[0].imag();
      untangle(scratch, to, false, pool);
    }
  }

  void inverse_even(const Complex* from, Complex* scratch, T* to, int64_t rows, T scale,
                    ThreadPool& pool) const {
    for (int64_t row = 0; row < rows; ++row, from += half_ + 1) {
      const T first = from[0].real() / 2;
      const T last = from[half_].real() / 2;
      scratch[row * half_] = {first + last, first - last};
      untangle(from, scratch + row * half_, true, pool);
    }
    fft_->run(
        {{scratch, half_, 1}, {reinterpret_cast<Complex*>(to), half_, 1}, rows, true, 2 * scale},
        pool);
  }

  int64_t length_;
  int64_t half_;
  int64_t inner_;  // The length of the complex transform.
  int64_t block_;
  std::unique_ptr<ComplexFft<T>> fft_;
  std::vector<Complex> twiddles_;
};

template <class T>
class AxisByAxisFft final : public Fft {
  using Complex = std::complex<T>;

 public:
  explicit AxisByAxisFft(const FftSpec& spec)
      : spec_(spec),
        length_(spec.lengths.back()),
        width_(spec.real ? length_ / 2 + 1 : length_),
        rows_(spec.batch * product(spec.lengths) / length_) {
    if (spec.real) {
      real_rows_ = std::make_unique<RealFft<T>>(length_, rows_);
    } else {
      complex_rows_ = ComplexFft<T>::for_rows(length_, rows_);
    }
    for (size_t axis = 0; axis + 1 < spec.lengths.size(); ++axis) {
      columns_.push_back(ComplexFft<T>::for_columns(spec.lengths[axis]));
    }
  }

  void run(const std::byte* from, std::byte* to, ThreadPool& pool) const override {
    const T scale = spec_.inverse ? T{1} / product(spec_.lengths) : 1;
    const auto* input = reinterpret_cast<const Complex*>(from);
    auto* output = reinterpret_cast<Complex*>(to);
    if (spec_.real && spec_.inverse) {
      Memory spectrum;
      if (!columns_.empty()) {
        spectrum = Memory::allocate(rows_ * width_ * sizeof(Complex));
        transform_columns(input, spectrum.as<Complex>(), pool);
        input = spectrum.as<Complex>();
      }
      return real_rows_->inverse(input, reinterpret_cast<T*>(to), rows_, scale, pool);
    }
    if (spec_.real) {
      real_rows_->forward(reinterpret_cast<const T*>(from), output, rows_, pool);
    } else {
      complex_rows_->run({{input, length_, 1}, {output, length_, 1}, rows_, spec_.inverse, scale},
                         pool);
    }
    transform_columns(output, output, pool);
  }

 private:
  // Every axis but the last.
  void transform_columns(const Complex* from, Complex* to, ThreadPool& pool) const {
    int64_t outer = spec_.batch;
    for (size_t axis = 0; axis < columns_.size(); outer *= spec_.lengths[axis++], from = to) {
      const int64_t size = rows_ * width_ / outer;
      const int64_t inner = size / spec_.lengths[axis];
      share_transforms(pool, outer, size, [&](int64_t begin, int64_t end) {
        for (int64_t start = begin * size; start < end * size; start += size) {
          columns_[axis]->run(
              {{from + start, 1, inner}, {to + start, 1, inner}, inner, spec_.inverse}, pool);
        }
      });
    }
  }

  FftSpec spec_;
  int64_t length_;
  int64_t width_;  // Of a row of the spectrum.
  int64_t rows_;
  std::unique_ptr<RealFft<T>> real_rows_;
  std::unique_ptr<ComplexFft<T>> complex_rows_;
  std::vector<std::unique_ptr<ComplexFft<T>>> columns_;
};

}  // namespace

std::unique_ptr<Fft> Fft::plan(const FftSpec& spec) {
  if (spec.type == ElementType::F32) return std::make_unique<AxisByAxisFft<float>>(spec);
  return std::make_unique<AxisByAxisFft<double>>(spec);
}

}  // namespace nybble::library
