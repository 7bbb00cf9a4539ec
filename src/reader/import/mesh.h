// Named axes over numbered devices, in Shardy's or StableHLO's spelling.
#pragma once

#include "ir/sharding.h"
#include "reader/import/importer.h"

namespace nybble::reader {

class Mesh {
 public:
  // From a mesh, or the name of one.
  Mesh(const Importer& importer, const Attribute& attribute);

  int64_t size() const { return product(sizes_); }
  std::optional<int64_t> lone_device() const { return lone_device_; }
  std::vector<ir::Split> axes() const;
  // The cut along a list of axis references, the first the most significant. If `only` is given,
  // what lies outside the axes that it names or refers to is skipped.
  ir::Split split(std::span<const Attribute* const> axes, const Attribute* only = nullptr) const;
  // The devices that differ only along the axes, in the order of those.
  std::vector<Dims> groups(std::span<const Attribute* const> axes) const;

 private:
  // Of an axis cut into `first` pieces, each is cut further until there are `last`.
  struct SubAxis {
    size_t axis;
    int64_t first;
    int64_t last;
  };

  SubAxis find(const Attribute& reference) const;
  ir::Split split_along(const SubAxis& part) const;

  std::vector<std::string_view> names_;
  Dims sizes_;
  Dims devices_;  // In row-major order.
  std::optional<int64_t> lone_device_;
};

}  // namespace nybble::reader
