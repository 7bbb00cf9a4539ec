#include "library/matmul/integer_tiles/spans/span_term.h"

#include <bit>
#include <cstring>

#include "library/matmul/operands/weights.h"

namespace nybble::library {
namespace {

constexpr int64_t kStripsAhead = 4;
constexpr int64_t kMostStartBytes = 2048;

}  // namespace

SpanTerm::SpanTerm(const SpanShape& shape, const Array& term, const Array& outer)
    : shape_(shape),
      is_present_(static_cast<bool>(term)),
      own_(source_of(term)),
      outer_(source_of(outer)),
      dense_end_(own_.is_dense && outer_.is_dense ? std::min(own_.safe_end, outer_.safe_end) : 0),
      numbers_(shape.room()),
      edges_(term ? 2 * shape.room() : 0) {
  const bool suits_outer =
      outer_.data != nullptr && outer.type == ElementType::F16 && own_.pace.shift == 0;
  if (own_.data != nullptr && (!outer || suits_outer))
    spread_ = NYBBLE_FOR_THIS_CPU(spread_for)(term.type, static_cast<bool>(outer));
}

SpanTerm::Source SpanTerm::source_of(const Array& array) const {
  const auto is_in_bytes = [&](int64_t count) { return count * array.bits % 8 == 0; };
  if (!array || (array.group != 1 && array.stride != 0) || array.stride < 0 ||
      !is_in_bytes(array.offset) || !is_in_bytes(array.stride)) {
    return {};
  }
  const Range parts = shape_.parts;
  const bool has_groups = array.depth_stride != 0 && array.depth_group < parts.end * shape_.part;
  const int64_t repeats = has_groups ? array.depth_group / shape_.part : shape_.lanes;
  if (has_groups && (array.depth_stride != 1 || array.depth_group % shape_.part != 0 ||
                     shape_.lanes % repeats != 0 || !is_in_bytes(shape_.lanes / repeats))) {
    return {};
  }
  const Range groups = has_groups ? groups_of(parts, repeats) : Range{0, 1};
  const int64_t stride = array.stride * array.bits / 8;
  return {.data = array.address(0, groups.begin),
          .stride = stride,
          .column_bytes = ceil_div(groups.size() * array.bits, 8),
          .pace = {.shift = std::countr_zero<uint64_t>(repeats),
                   .step = has_groups ? shape_.lanes / repeats * array.bits / 8 : 0,
                   .ahead = kStripsAhead * shape_.columns_at_once * stride},
          .safe_end = stride == 0 ? 0 : shape_.columns.end - ceil_div(kSpreadReach, stride),
          .is_dense = has_groups && array.stride * repeats == parts.size()};
}

void SpanTerm::fetch_start() const {
  for (const Source* source : {&own_, &outer_})
    prefetch(source->at(shape_.columns.begin), std::min(source->pace.ahead, kMostStartBytes));
}

void SpanTerm::read_each(Range columns) const {
  const int64_t count = shape_.parts.size();
  for (int64_t j = columns.begin; j < columns.end; ++j) {
    const auto safe = [&](const Source& source, float* edge) {
      if (j < source.safe_end) return source.at(j);
      return static_cast<const std::byte*>(std::memcpy(edge, source.at(j), source.column_bytes));
    };
    spread_(own_.pace, safe(own_, edges_.data()), outer_.pace, safe(outer_, &edges_[shape_.room()]),
            count, &numbers_[(j - columns.begin) * count]);
  }
}

}  // namespace nybble::library
