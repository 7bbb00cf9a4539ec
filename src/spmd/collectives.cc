#include "spmd/collectives.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "ir/match.h"

namespace nybble::spmd {
namespace {

using ir::Builder;
using ir::kNoDevice;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

// From here on, each device reduces only its share, at the price of a second exchange.
constexpr int64_t kMinSharedReduction = 1 << 16;

Values exchange(Builder& builder, Value x, std::vector<Dims> sources) {
  const std::vector<Shape> shapes(sources[0].size(), x.shape());
  bool stays = shapes.size() == 1;
  for (size_t device = 0; device < sources.size(); ++device) stays &= sources[device][0] == device;
  if (stays || x.count() == 0) return Values(shapes.size(), x);
  return builder.add({Op::Collective, {x}, shapes, ir::ExchangeAttrs{std::move(sources)}});
}

}  // namespace

std::vector<Dims> device_groups(std::vector<Dims> groups, GroupMode mode, const ir::Grid& grid) {
  const bool of_partitions = mode == GroupMode::CrossPartition;
  const bool flattened = mode == GroupMode::FlattenedIds;
  const int64_t ids = flattened ? grid.size() : of_partitions ? grid.partitions : grid.replicas;
  const int64_t step = flattened || of_partitions ? 1 : grid.partitions;
  if (groups.empty()) groups.push_back(sequence(ids));
  std::vector<Dims> result;
  for (const Dims& group : groups) {
    for (int64_t copy = 0; copy < grid.size() / ids; ++copy) {
      if (copy == 0 || mode != GroupMode::CrossReplicaAndPartition) result.emplace_back();
      for (const int64_t id : group) {
        require(id >= 0 && id < ids,
                "the group {} names a device beyond the program's {} replicas of {} partitions",
                group, grid.replicas, grid.partitions);
        result.back().push_back(id * step + copy * (of_partitions ? grid.partitions : 1));
      }
    }
  }
  return result;
}

Value device_id(Builder& builder) {
  return builder.add({Op::DeviceId, {}, {{I32, {}}}, ir::DeviceIdAttrs{}})[0];
}

Value device_entry(Builder& builder, const Dims& table) {
  if (std::ranges::count(table, table[0]) == table.size()) return builder.scalar(I32, table[0]);
  const Tensor tensor = Tensor::zeros({I32, {std::ssize(table)}});
  for (size_t i = 0; i < table.size(); ++i) tensor.set_number(i, table[i]);
  return builder.reshape(builder.dynamic_slice(builder.constant(tensor), {device_id(builder)}, {1}),
                         {});
}

Collectives::Collectives(Builder& builder, const std::vector<Dims>& groups, const ir::Grid& grid)
    : builder_(builder),
      members_(grid.size()),
      positions_(grid.size(), kNoDevice),
      sizes_(grid.size()) {
  for (const Dims& group : groups) {
    size_ = std::max(size_, std::ssize(group));
    equal_groups_ &= group.size() == groups[0].size();
    for (size_t position = 0; position < group.size(); ++position) {
      const int64_t device = group[position];
      require(positions_[device] == kNoDevice, "device {} is in the groups twice", device);
      spans_processes_ |=
          grid.spans_processes() && grid.processes[device] != grid.processes[group[0]];
      members_[device] = group;
      positions_[device] = position;
      sizes_[device] = std::ssize(group);
    }
  }
  for (Dims& members : members_) members.resize(size_, kNoDevice);
}

void Collectives::require_every_device() const {
  const auto missing = std::ranges::find(positions_, kNoDevice);
  require(missing == positions_.end(), "device {} is in none of the groups",
          missing - positions_.begin());
}

void Collectives::require_equal_groups() const {
  require(equal_groups_, "the groups must all have the same size");
}

Value Collectives::choose(Value condition, Value a, Value b) const {
  return builder_.select(builder_.broadcast(condition, a.dims()), a, b);
}

Values Collectives::from_each(Value x) const { return exchange(builder_, x, members_); }

Values Collectives::shares_of_each(Value x, int64_t axis) const {
  require_equal_groups();
  validate_axes({&axis, 1}, x.rank(), "the dimension to split");
  require(x.dims()[axis] % size_ == 0, "dimension {} of {} does not split among {} devices", axis,
          x.shape(), size_);
  Dims dims = x.dims();
  dims[axis] /= size_;
  if (spans_processes_ && x.count() > 0) return send_shares(x, axis);
  // A reference to all of x costs nothing, and the slice fuses into its user.
  Values starts(x.rank(), builder_.scalar(I64, 0));
  starts[axis] =
      builder_.binary(Op::Multiply, builder_.convert(device_entry(builder_, positions_), I64),
                      builder_.scalar(I64, dims[axis]));
  Values parts = from_each(x);
  for (Value& part : parts) part = builder_.dynamic_slice(part, starts, dims);
  return parts;
}

Values Collectives::send_shares(Value x, int64_t axis) const {
  const int64_t length = x.dims()[axis] / size_;
  Values shares(size_);
  for (int64_t i = 0; i < size_; ++i) {
    shares[i] = builder_.slice_axis(x, axis, i * length, (i + 1) * length);
  }
  ir::ExchangeAttrs attrs{members_, positions_};
  std::ranges::replace(attrs.shares, kNoDevice, 0);
  return builder_.add({Op::Collective, shares, ir::shapes_of(shares), std::move(attrs)});
}

// Neighbours first, so that the error of a sum grows as the logarithm of the group's size.
Value Collectives::combine(Values parts, Combiner combiner) const {
  for (int64_t step = 1; step < size_; step *= 2) {
    for (int64_t i = 0; i + step < size_; i += 2 * step) {
      const Value both = combiner(parts[i], parts[i + step]);
      parts[i] = equal_groups_ ? both
                               : choose(builder_.binary(Op::Less, builder_.scalar(I32, i + step),
                                                        device_entry(builder_, sizes_)),
                                        both, builder_.convert(parts[i], both.type()));
    }
  }
  return parts[0];
}

Value Collectives::all_gather(Value x, int64_t axis) const {
  require_equal_groups();
  return builder_.concatenate(from_each(x), axis);
}

Value Collectives::all_reduce(Value x, Combiner combiner) const {
  const int64_t count = x.count();
  if (size_ <= 2 || !equal_groups_ || count < kMinSharedReduction) {
    return combine(from_each(x), combiner);
  }
  const Value flat = builder_.pad(builder_.reshape(x, {count}), builder_.scalar(x.type(), 1), {0},
                                  {round_up(count, size_) - count}, {0});
  const Value total = all_gather(reduce_scatter(flat, 0, combiner), 0);
  return builder_.reshape(builder_.slice_axis(total, 0, 0, count), x.dims());
}

Value Collectives::reduce_scatter(Value x, int64_t axis, Combiner combiner) const {
  return combine(shares_of_each(x, axis), combiner);
}

Value Collectives::all_to_all(Value x, int64_t split_axis, int64_t concat_axis) const {
  return builder_.concatenate(shares_of_each(x, split_axis), concat_axis);
}

Value Collectives::ragged_all_to_all(Value x, Value target, Value starts, Value lengths,
                                     Value landings) const {
  require(x.rank() > 0 && x.rank() == target.rank() && x.type() == target.type() &&
              std::equal(x.dims().begin() + 1, x.dims().end(), target.dims().begin() + 1),
          "rows of {} cannot replace rows of {}", x.shape(), target.shape());
  require(starts.rank() == 1 && lengths.dims() == starts.dims() && landings.dims() == starts.dims(),
          "the offsets and sizes must be vectors of one length");
  const Dims& dims = target.dims();
  const Dims pairs = {dims[0], starts.count() / size_};  // Of a row here and a run of one member.
  const auto received = [&](Value vector) {
    Values shares = shares_of_each(builder_.convert(vector, I64), 0);
    for (Value& share : shares) share = builder_.broadcast(share, pairs, {1});
    return shares;
  };
  const Values start = received(starts);
  const Values length = received(lengths);
  const Values landing = received(landings);
  if (x.count() == 0 || target.count() == 0) return target;

  const Values arrays = from_each(x);
  const Value zeros = builder_.splat({I64, pairs}, 0);
  for (int64_t i = 0; i < size_; ++i) {
    const Value within = builder_.binary(Op::Subtract, builder_.iota({I64, pairs}, 0), landing[i]);
    const Value hits = builder_.binary(Op::And, builder_.binary(Op::LessEqual, zeros, within),
                                       builder_.binary(Op::Less, within, length[i]));
    const auto by_row = [&](Value values, Op combiner) {
      return builder_.broadcast(builder_.reduce(values, {1}, combiner), dims, {0});
    };
    const Value source = builder_.select(hits, builder_.binary(Op::Add, start[i], within), zeros);
    const Value sent = builder_.take_along_axis(arrays[i], by_row(source, Op::Maximum), 0);
    target = builder_.select(by_row(hits, Op::Or), sent, target);
  }
  return target;
}

Value Collectives::broadcast(Value x, Value root) const {
  if (ir::splat_number(root) == 0) {
    std::vector<Dims> roots = members_;
    for (Dims& members : roots) members.resize(1);
    return exchange(builder_, x, std::move(roots))[0];
  }
  const Values parts = from_each(x);
  Value result = parts[0];
  for (int64_t i = 1; i < size_; ++i) {
    result = choose(builder_.binary(Op::Equal, root, builder_.scalar(I32, i)), parts[i], result);
  }
  return result;
}

Value Collectives::reduce(Value x, Value root, Combiner combiner) const {
  const Value total = combine(from_each(x), combiner);
  return choose(builder_.binary(Op::Equal, root, device_entry(builder_, positions_)), total,
                builder_.splat(total.shape(), 0));
}

Dims other_ends(const std::vector<Dims>& pairs, int64_t devices, bool of_targets) {
  Dims ends(devices, kNoDevice);
  for (const Dims& pair : pairs) {
    require(pair.size() == 2, "{} is not a source and a target", pair);
    int64_t& end = ends[pair[of_targets ? 1 : 0]];
    require(end == kNoDevice, "device {} is a {} twice", pair[of_targets ? 1 : 0],
            of_targets ? "target" : "source");
    end = pair[of_targets ? 0 : 1];
  }
  return ends;
}

Value collective_permute(Builder& builder, Value x, const std::vector<Dims>& pairs,
                         int64_t devices) {
  other_ends(pairs, devices, false);  // Refuses a source that is there twice.
  std::vector<Dims> sources;
  for (const int64_t source : other_ends(pairs, devices, true)) sources.push_back({source});
  return exchange(builder, x, std::move(sources))[0];
}

}  // namespace nybble::spmd
