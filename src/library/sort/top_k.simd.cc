// A row is cut into blocks, at least k of them. The k-th best of the blocks' maxima is a threshold
// that k elements reach and few others do, so only a few blocks are read again.
#include "library/sort/top_k.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "library/simd/vector.h"

NYBBLE_SIMD_BEGIN
namespace {

// Maps an element's bits to a signed integer that is greater for better elements.
template <class T>
struct Ranking {
  T flip_if_negative;
  T flip;

  explicit Ranking(const TopK& spec)
      : flip_if_negative(is_float(spec.type) ? std::numeric_limits<T>::max() : 0),
        flip((is_unsigned(spec.type) ? std::numeric_limits<T>::min() : 0) ^
             (spec.largest ? 0 : -1)) {}

  template <class V>
  NYBBLE_INLINE V operator()(V bits) const {
    return bits ^ ((bits >> (8 * sizeof(T) - 1)) & flip_if_negative) ^ flip;
  }
};

template <class T>
struct Candidate {
  T rank;
  int32_t position;

  bool operator<(const Candidate& other) const {
    return rank != other.rank ? rank > other.rank : position < other.position;
  }
};

// A block is one lane of `depth` consecutive vectors, so its maximum needs no shuffle.
template <class T>
class Selector {
 public:
  explicit Selector(const TopK& spec)
      : rank_(spec),
        length_(spec.length),
        k_(spec.k),
        depth_(balanced_depth(spec.length, spec.k)),
        maxima_(length_ / (depth_ * kWidth) * kWidth),
        best_(k_) {}

  void select(const T* row, int32_t* positions) {
    find_maxima(row);
    const T threshold = kth_maximum();
    candidates_.clear();
    for (size_t block = 0; block < maxima_.size(); ++block) {
      if (maxima_[block] < threshold) continue;
      const int64_t first = block / kWidth * kWidth * depth_ + block % kWidth;
      collect(row, first, first + depth_ * kWidth, kWidth, threshold);
    }
    collect(row, maxima_.size() * depth_, length_, 1, threshold);
    const auto kth = candidates_.begin() + k_;
    if (candidates_.size() > 2 * k_) {
      std::nth_element(candidates_.begin(), kth, candidates_.end());
      candidates_.resize(k_);
    }
    std::sort(candidates_.begin(), candidates_.end());
    for (int64_t i = 0; i < k_; ++i) positions[i] = candidates_[i].position;
  }

 private:
  static constexpr int kWidth = kLanes<T>;
  static constexpr int64_t kMaxInsertedK = 32;

  // Weighs the k blocks that are read again against the maxima to choose among.
  static int64_t balanced_depth(int64_t length, int64_t k) {
    int64_t depth = 1;
    while (depth * depth * k < 2 * length && 4 * depth * (k + kWidth) <= length) depth *= 2;
    return depth;
  }

  void find_maxima(const T* row) {
    const Ranking<T> rank = rank_;
    for (size_t block = 0; block < maxima_.size(); block += kWidth) {
      Vec<T> maximum = splat(std::numeric_limits<T>::min());
      for (int64_t i = 0; i < depth_; ++i, row += kWidth) {
        const Vec<T> next = rank(load(row));
        maximum = next > maximum ? next : maximum;
      }
      store(&maxima_[block], maximum);
    }
  }

  T kth_maximum() {
    if (std::ssize(maxima_) < k_) return std::numeric_limits<T>::min();
    if (k_ > kMaxInsertedK) {
      best_ = maxima_;
      std::nth_element(best_.begin(), best_.begin() + k_ - 1, best_.end(), std::greater<>());
      return best_[k_ - 1];
    }
    // Each maximum sinks through the best so far, with no branch to mispredict.
    T* best = best_.data();
    std::fill_n(best, k_, std::numeric_limits<T>::min());
    for (T maximum : maxima_) {
      for (int64_t i = 0; i < k_; ++i) {
        const T held = best[i];
        best[i] = std::max(held, maximum);
        maximum = std::min(held, maximum);
      }
    }
    return best[k_ - 1];
  }

  void collect(const T* row, int64_t begin, int64_t end, int64_t step, T threshold) {
    for (int64_t i = begin; i < end; i += step) {
      const T rank = rank_(row[i]);
      if (rank >= threshold) candidates_.push_back({rank, static_cast<int32_t>(i)});
    }
  }

  Ranking<T> rank_;
  int64_t length_;
  int64_t k_;
  int64_t depth_;
  std::vector<T> maxima_;
  std::vector<T> best_;
  std::vector<Candidate<T>> candidates_;
};

template <class T>
void select_rows(const TopK& spec, const std::byte* values, int64_t rows, int32_t* positions) {
  Selector<T> selector(spec);
  for (int64_t row = 0; row < rows; ++row) {
    selector.select(reinterpret_cast<const T*>(values) + row * spec.length,
                    positions + row * spec.k);
  }
}

}  // namespace

void top_k_rows(const TopK& spec, const std::byte* values, int64_t rows, int32_t* positions) {
  const int bits = bit_width(spec.type);
  const auto select = bits == 16   ? select_rows<int16_t>
                      : bits == 32 ? select_rows<int32_t>
                                   : select_rows<int64_t>;
  select(spec, values, rows, positions);
}

NYBBLE_SIMD_END
