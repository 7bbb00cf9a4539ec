// The Python tests reach only this CPU's best instruction set, and one thread count.
#include <gtest/gtest.h>

#include <algorithm>
#include <complex>
#include <numbers>
#include <numeric>
#include <random>

#include "base/os/guard_pages.h"
#include "base/tensor.h"
#include "library/fft/fft.h"
#include "library/sort/argsort.h"
#include "library/sort/top_k.h"

namespace nybble::library {
namespace {

class Routines : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    limit_isa(GetParam());
    guard_arrays(GuardSide::After);
  }
  void TearDown() override {
    limit_isa(supported_isa());
    guard_arrays(GuardSide::None);
  }

  int64_t up_to(int64_t most) { return 1 + static_cast<int64_t>(random_() % most); }

  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed)
  ThreadPool one_{1};
  ThreadPool three_{3};
};

template <class T>
std::byte* bytes(std::vector<T>& values) {
  return reinterpret_cast<std::byte*>(values.data());
}

TEST_P(Routines, SortAndSelect) {
  constexpr int64_t kBest = 7;
  std::vector<std::pair<int64_t, int64_t>> shapes = {{13, 75}, {3, 700}, {1, 70'000}};
  while (shapes.size() < 30) shapes.emplace_back(up_to(20), kBest + up_to(150));
  for (const auto& [rows, length] : shapes) {
    std::vector<uint32_t> keys(rows * length);
    for (uint32_t& key : keys) key = random_() % length * 60'000;
    std::vector<int32_t> order(keys.size());
    std::vector<int32_t> best(rows * kBest);
    const uint32_t* words = keys.data();
    argsort({&words, 1}, rows, length, order.data(), three_);
    top_k({ElementType::U32, length, kBest, false}, bytes(keys), rows, best.data(), three_);
    for (int64_t row = 0; row < rows; ++row) {
      std::vector<int32_t> expected(length);
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::sort(expected, {},
                        [&](int32_t i) { return uint64_t{words[row * length + i]} << 32 | i; });
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), &order[row * length]));
      EXPECT_TRUE(std::equal(expected.begin(), expected.begin() + kBest, &best[row * kBest]));
    }
  }
}

TEST_P(Routines, RealFft) {
  constexpr int64_t kRows = 19;
  for (const int64_t length : {14, 45, 262, 2400}) {
    const int64_t width = length / 2 + 1;
    std::vector<float> signal(kRows * length);
    for (float& x : signal) x = std::normal_distribution<float>()(random_);
    std::vector<std::complex<float>> spectrum(kRows * width);
    std::vector<std::complex<float>> threaded = spectrum;
    const auto fft = Fft::plan({ElementType::F32, kRows, {length}, false, true});
    fft->run(bytes(signal), bytes(spectrum), one_);
    fft->run(bytes(signal), bytes(threaded), three_);
    EXPECT_EQ(spectrum, threaded);
    for (int64_t i = 0; i < kRows * width; i += 1 + width / 8) {
      std::complex<double> sum;
      for (int64_t j = 0; j < length; ++j) {
        const double angle = -2 * std::numbers::pi * (i % width * j) / length;
        sum += std::polar(1.0, angle) * double{signal[i / width * length + j]};
      }
      EXPECT_LT(std::abs(sum - std::complex<double>(spectrum[i])), 1e-6 * std::sqrt(length));
    }
  }
}

TEST_P(Routines, FftsOfAnyShapeHaveInverses) {
  for (int round = 0; round < 60; ++round) {
    const bool real = round % 2 == 0;
    FftSpec spec{round % 3 == 0 ? ElementType::F64 : ElementType::F32, up_to(19), {}, false, real};
    const int64_t rank = up_to(3);
    while (std::ssize(spec.lengths) < rank)
      spec.lengths.push_back(up_to(rank == 1 ? 300 : 24 / rank));
    const int64_t length = spec.lengths.back();
    const int64_t rows = spec.batch * product(spec.lengths) / length;
    const Tensor signal = Tensor::zeros({spec.type, {rows, length, real ? 1 : 2}});
    const Tensor spectrum = Tensor::zeros({spec.type, {rows, real ? length / 2 + 1 : length, 2}});
    const Tensor restored = Tensor::zeros(signal.shape);
    for (int64_t i = 0; i < signal.shape.count(); ++i) signal.set_number(i, up_to(9));
    Fft::plan(spec)->run(signal.memory.data(), spectrum.memory.data(), three_);
    spec.inverse = true;
    Fft::plan(spec)->run(spectrum.memory.data(), restored.memory.data(), three_);
    for (int64_t i = 0; i < signal.shape.count(); ++i) {
      ASSERT_NEAR(restored.number(i), signal.number(i),
                  spec.type == ElementType::F32 ? 2e-5 : 1e-13)
          << round;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(EachIsa, Routines, testing::ValuesIn(supported_isas()));

}  // namespace
}  // namespace nybble::library
