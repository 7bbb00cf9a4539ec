// How an array is spread over a program's partitions, free of any mesh or syntax.
#pragma once

#include "ir/builder.h"

namespace nybble::ir {

// A cut into equal parts, and the part that each partition holds.
struct Split {
  int64_t count = 1;
  Dims parts;  // Empty if the count is 1.

  int64_t part_of(int64_t partition) const { return count == 1 ? 0 : parts[partition]; }
  // Cuts each part again.
  Split then(const Split& minor) const;
  // Lists of one holder of each part. The n-th holders agree on every other mesh axis, so they go
  // together. The parts must be held equally often.
  std::vector<Dims> groups(int64_t partitions) const;
  auto operator<=>(const Split&) const = default;
};

struct Sharding {
  std::vector<Split> dims;
  // The array is the reduction of these parts, which all have its shape.
  Split unreduced;
  Op reduction = Op::Add;  // Or Maximum or Minimum.

  static Sharding replicated(int rank) { return {std::vector<Split>(rank)}; }

  // Every cut as one, in row-major order, with the unreduced parts last.
  Split tiles() const;
  bool is_replicated() const { return tiles().count == 1; }
  // Whether all tiles are held, by equally many partitions.
  bool is_balanced() const;
  bool divides(const Dims& whole) const;
  Dims tile_dims(const Dims& whole) const;
  bool operator==(const Sharding&) const = default;
};

// In the syntax of XLA's HLO, which is what hosts read.
std::string to_string(const Sharding& sharding);

// Op::CustomCall, until the program is partitioned.
struct ShardingAttrs {
  enum class Role : uint8_t {
    Hint,   // The result is the operand.
    Split,  // From a whole array to each device's tile, for a per-device body.
    Join,   // And back.
  };

  Role role;
  Sharding sharding;
  Dims open_axes;  // Those that a hint leaves to be cut as its operand is.

  std::string describe() const;
  void verify(const Node& node) const;
};

// Op::CustomCall with one operand and no result, until the program is partitioned.
struct ShardingNoteAttrs {
  enum class Role : uint8_t {
    Group,    // Arrays whose notes have one key are sharded alike.
    Inspect,  // The host wants to hear the sharding.
  };

  Role role;
  std::string key;

  std::string describe() const;
  void verify(const Node& node) const;
  bool has_effects() const { return true; }
};

// For each axis of an array, the factors that it is made of, the most significant first.
using AxisFactors = std::vector<Dims>;

// Op::CustomCall, until the program is partitioned. Once its shardings are known, the host supplies
// a per-device body for it.
struct HostRuleAttrs {
  std::string key;
  Dims sizes;                       // Of the factors.
  std::vector<AxisFactors> arrays;  // The operands, then the results. Empty if there is no rule.

  std::string describe() const;
  void verify(const Node& node) const;
};

Value mark_sharding(Builder& builder, Value x, const ShardingAttrs& attrs);

}  // namespace nybble::ir
