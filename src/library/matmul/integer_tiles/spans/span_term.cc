#include "library/matmul/integer_tiles/spans/span_term.h"

#include <bit>
#include <cstring>

#include "library/matmul/operands/weights.h"

namespace nybble::library {

SpanTerm::SpanTerm(const SpanShape& shape, const Array& term, const Array& outer)
    : shape_(shape),
      own_(source_of(term)),
      outer_(source_of(outer)),
      numbers_(shape.room()),
      edges_(term ? 2 * shape.room() : 0) {
  const bool suits_outer = outer_.suits && outer.type == ElementType::F16 && own_.run.shift == 0;
  if (own_.suits && (!outer || suits_outer))
    spread_ = NYBBLE_FOR_THIS_CPU(spread_for)(term.type, static_cast<bool>(outer));
}

SpanTerm::Source SpanTerm::source_of(const Array& array) const {
  const auto is_in_bytes = [&](int64_t count) { return count * array.bits % 8 == 0; };
  if (!array || (array.group != 1 && array.stride != 0) || array.stride < 0 ||
      !is_in_bytes(array.offset) || !is_in_bytes(array.stride)) {
    return {array};
  }
  Source source{.array = array, .suits = true, .stride = array.stride * array.bits / 8};
  const Range parts = shape_.parts;
  if (array.depth_stride == 0 || array.depth_group >= parts.end * shape_.part) {
    source.run = {array.address(0, 0), std::countr_zero<uint64_t>(shape_.lanes), 0};
    source.column_bytes = ceil_div(array.bits, 8);
    return source;
  }
  const int64_t repeats = array.depth_group / shape_.part;
  if (array.depth_stride != 1 || array.depth_group % shape_.part != 0 ||
      shape_.lanes % repeats != 0 || !is_in_bytes(shape_.lanes / repeats)) {
    return {array};
  }
  source.run = {array.address(0, parts.begin / repeats), std::countr_zero<uint64_t>(repeats),
                shape_.lanes / repeats * array.bits / 8};
  source.column_bytes = ceil_div(ceil_div(parts.size(), repeats) * array.bits, 8);
  source.is_dense = array.stride * repeats == parts.size();
  return source;
}

void SpanTerm::fetch(Range columns) const {
  for (const Source* source : {&own_, &outer_}) {
    if (source->is_dense)
      prefetch(source->run.data + columns.begin * source->stride, source->bytes(columns.size()));
  }
}

NumberRun SpanTerm::run_of(const Source& source, Range columns, std::byte* edge) const {
  NumberRun run = source.run;
  run.data += columns.begin * source.stride;
  if (source.array && (shape_.columns.end - columns.end) * source.stride < kSpreadReach) {
    std::memcpy(edge, run.data, source.bytes(columns.size()));
    run.data = edge;
  }
  return run;
}

void SpanTerm::read(Range columns) const {
  const int64_t count = shape_.parts.size();
  auto* const edge = reinterpret_cast<std::byte*>(edges_.data());
  auto* const outer_edge = reinterpret_cast<std::byte*>(&edges_[shape_.room()]);
  const int64_t step = own_.is_dense && (!outer_.array || outer_.is_dense) ? columns.size() : 1;
  for (int64_t j = columns.begin; j < columns.end; j += step) {
    const Range some = columns.part(j, step);
    spread_(run_of(own_, some, edge), run_of(outer_, some, outer_edge), step * count,
            &numbers_[(j - columns.begin) * count]);
  }
}

}  // namespace nybble::library
