// Turns symbolic indices into code, and reads and writes elements at them.
#pragma once

#include <unordered_map>
#include <vector>

#include "base/shape.h"
#include "kernel/code/builder.h"
#include "kernel/nest/index.h"

namespace nybble::kernel {

// An element that is still in a register.
struct KnownElement {
  Reg vector;
  int lane = 0;
};

// Where an array is: in memory, or for a single element, perhaps in a register.
struct Place {
  Reg address;
  Reg scalar;
  // If not empty, one entry for each element. Stores at constant positions fill it in, and loads
  // from those positions then skip the round trip through memory.
  std::vector<KnownElement> known;
};

// For one body of a nest, whose lane axis has `lanes` lanes.
class Addressing {
 public:
  Addressing(Builder& builder, IndexSpace& space, int lanes)
      : builder_(builder), space_(space), lanes_(lanes) {}

  // One lane if the index is the same in all.
  Reg value(const Index& index, Type type);
  // 0 <= index < extent
  Reg within(const Index& index, int64_t extent);

  // A guarded index may be out of bounds in the lanes outside `mask`, whose result is unspecified.
  Reg load(const Place& place, const Shape& shape, const Index& index, Reg mask = {});
  // Computes an address now, so that its parts can leave their loops though it is used in a branch.
  void prepare(const Place& place, ElementType type, const Index& index);
  // A place with no address takes the value as its scalar.
  void store(Place& place, ElementType type, const Index& index, Reg value);

 private:
  Type narrowest_type(const Index& index, int64_t scale) const;
  Reg atom_value(int id, Type type);
  // base + index * scale, in the first lane.
  Reg first_lane(const Index& index, Reg base, int64_t scale);
  // The address of the first lane, if the lanes are packed elements that start on a byte.
  Reg aligned_bytes(Reg address, const Index& index, int bits);

  // The constant position of each lane, or nothing.
  Dims lane_positions(const Index& index) const;
  Reg recall(const Place& place, const Index& index);
  void remember(Place& place, const Index& index, Reg value);

  Reg load_whole(Reg address, const Shape& shape, const Index& index, Reg mask);
  Reg load_packed(Reg address, const Shape& shape, const Index& index, Reg mask);
  void store_packed(Reg address, int bits, const Index& index, Reg stored);

  Builder& builder_;
  IndexSpace& space_;
  int lanes_;
  std::unordered_map<int, Reg> divisions_;  // By atom.
};

}  // namespace nybble::kernel
