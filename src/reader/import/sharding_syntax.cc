#include "reader/import/sharding_syntax.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "reader/import/mesh.h"

namespace nybble::reader {
namespace {

class HloShardingParser {
 public:
  HloShardingParser(std::string_view text, int64_t partitions)
      : whole_(text), rest_(text), partitions_(partitions) {}

  std::optional<ir::Sharding> parse(int rank) {
    expect(take("{"));
    if (take("unknown")) return std::nullopt;
    ir::Sharding sharding = ir::Sharding::replicated(rank);
    // XLA keeps the kind of reduction in the metadata, which is otherwise of no concern.
    const auto has = [&](std::string_view text) { return whole_.find(text) != whole_.npos; };
    if (has("sdy::reduction_op") && has("\"MAX\"")) sharding.reduction = ir::Op::Maximum;
    if (has("sdy::reduction_op") && has("\"MIN\"")) sharding.reduction = ir::Op::Minimum;
    if (take("unreduced")) sharding.unreduced = {partitions_, sequence(partitions_)};
    if (!take("devices=[")) {
      expect(sharding.unreduced.count > 1 || take("replicated") || take("manual") ||
             take("maximal"));
      return sharding;
    }
    const Dims counts = grid("]");
    const Dims devices = take("<=[") ? transposed_sequence() : numbers("");
    expect(std::ssize(counts) >= rank &&
           std::ranges::is_permutation(devices, sequence(partitions_)));
    const Dims steps = row_major_strides(counts);
    const auto split = [&](size_t axis) {
      if (counts[axis] == 1) return ir::Split();
      ir::Split result{counts[axis], Dims(partitions_)};
      for (int64_t i = 0; i < partitions_; ++i) {
        result.parts[devices[i]] = i / steps[axis] % counts[axis];
      }
      return result;
    };
    for (int axis = 0; axis < rank; ++axis) sharding.dims[axis] = split(axis);
    size_t axis = rank;
    if (take("last_tile_dim_replicate")) ++axis;
    for (bool more = take("last_tile_dims={"); more; more = take(","), ++axis) {
      expect(axis < counts.size());
      if (take("unreduced")) {
        sharding.unreduced = split(axis);
      } else {
        expect(take("replicated") || take("manual"));
      }
    }
    expect(axis == counts.size());
    return sharding;
  }

  // Also of the first element of a tuple.
  std::optional<int64_t> parse_maximal() {
    take("{");
    take("{");
    return take("maximal device=") ? std::optional(numbers("")[0]) : std::nullopt;
  }

  Dims parse_unspecified_dims() {
    return take("unspecified_dims=[") && !take("]") ? numbers("]") : Dims();
  }

 private:
  void expect(bool condition) const {
    require(condition, "{} is not a sharding of this array over {} partitions", quoted(whole_),
            partitions_);
  }

  bool take(std::string_view word) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  Dims numbers(std::string_view closer) {
    Dims values;
    do {
      take("");
      const auto [end, error] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), values.emplace_back());
      expect(error == std::errc());
      rest_.remove_prefix(end - rest_.data());
    } while (take(","));
    expect(take(closer));
    return values;
  }

  // Dimensions that have a place for each partition.
  Dims grid(std::string_view closer) {
    Dims dims = numbers(closer);
    int64_t rest = partitions_;
    for (const int64_t size : dims) {
      expect(size > 0 && rest % size == 0);
      rest /= size;
    }
    expect(rest == 1);
    return dims;
  }

  Dims transposed_sequence() {
    const Dims dims = grid("]");
    const Dims order = take("T(") ? numbers(")") : sequence(std::ssize(dims));
    expect(std::ranges::is_permutation(order, sequence(std::ssize(dims))));
    const Dims sizes = pick(dims, order);
    const Dims strides = pick(row_major_strides(dims), order);
    const Dims steps = row_major_strides(sizes);
    Dims devices(partitions_);
    for (int64_t i = 0; i < partitions_; ++i) {
      for (size_t axis = 0; axis < sizes.size(); ++axis) {
        devices[i] += i / steps[axis] % sizes[axis] * strides[axis];
      }
    }
    return devices;
  }

  std::string_view whole_;
  std::string_view rest_;
  int64_t partitions_;
};

}  // namespace

std::optional<ir::Sharding> parse_hlo_sharding(std::string_view text, int rank,
                                               int64_t partitions) {
  return HloShardingParser(text, partitions).parse(rank);
}

ir::Sharding read_shardy_sharding(const Importer& importer, const Attribute& attribute, int rank,
                                  const Attribute* manual_axes) {
  const Dictionary& fields = attribute.as_dictionary();
  const Mesh mesh(importer, fields.get("mesh"));
  ir::Sharding sharding = ir::Sharding::replicated(rank);
  if (mesh.size() == 1) return sharding;
  const int64_t partitions = importer.options().grid.partitions;
  require(mesh.size() == partitions, "a mesh has {} devices, but the program has {} partitions",
          mesh.size(), partitions);
  // A token has no dimensions here, and one for us.
  const auto dims = fields.array("dim_shardings");
  require(dims.empty() || dims.size() == rank, "a sharding of rank {} is for an array of rank {}",
          dims.size(), rank);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    sharding.dims[axis] = mesh.split(dims[axis]->as_dictionary().array("axes"), manual_axes);
  }
  sharding.unreduced = mesh.split(fields.array("unreduced_axes"), manual_axes);
  constexpr std::array kReductions = {ir::Op::Add, ir::Op::Maximum, ir::Op::Minimum};
  const int64_t reduction = fields.integer("reduction_op", 0);
  if (reduction < 0 || reduction >= std::ssize(kReductions)) {
    unimplemented("an unreduced array must be a sum, a maximum or a minimum");
  }
  if (sharding.unreduced.count > 1) sharding.reduction = kReductions[reduction];
  require(sharding.is_balanced(), "a sharding uses a mesh axis twice");
  return sharding;
}

Dims open_axes_of(const Attribute& shardy_sharding) {
  const auto dims = shardy_sharding.as_dictionary().array("dim_shardings");
  Dims axes;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (!dims[axis]->as_dictionary().flag("is_closed")) axes.push_back(axis);
  }
  return axes;
}

Dims parse_unspecified_dims(std::string_view config) {
  return HloShardingParser(config, 1).parse_unspecified_dims();
}

std::optional<ir::Sharding> find_sharding(const Importer& importer, const Dictionary& attributes,
                                          int rank) {
  const int64_t partitions = importer.options().grid.partitions;
  if (partitions == 1) return std::nullopt;
  if (const Attribute* shardy = attributes.find("sdy.sharding")) {
    const bool is_list = shardy->kind == Attribute::Kind::Array;
    require(!is_list || shardy->items.size() == 1, "expected one sharding");
    return read_shardy_sharding(importer, is_list ? *shardy->items[0] : *shardy, rank);
  }
  const std::string_view text = attributes.string("mhlo.sharding");
  return text.empty() ? std::nullopt : parse_hlo_sharding(text, rank, partitions);
}

std::optional<int64_t> find_partition(const Importer& importer, const Dictionary& attributes) {
  const int64_t partitions = importer.options().grid.partitions;
  if (partitions == 1) return std::nullopt;
  std::optional<int64_t> partition;
  if (const Attribute* shardy = attributes.find("sdy.sharding")) {
    const Attribute& first = shardy->items.empty() ? *shardy : *shardy->items[0];
    if (const Attribute* mesh = first.fields.find("mesh")) {
      partition = Mesh(importer, *mesh).lone_device();
    }
  } else {
    partition = HloShardingParser(attributes.string("mhlo.sharding"), partitions).parse_maximal();
  }
  require(!partition || (*partition >= 0 && *partition < partitions),
          "the op is meant for device {}, but the program has {} partitions", partition.value_or(0),
          partitions);
  return partition;
}

bool is_manual(const Dictionary& attributes) {
  return attributes.string("mhlo.sharding").find("manual") != std::string_view::npos;
}

}  // namespace nybble::reader
