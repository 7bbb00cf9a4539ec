#include "reader/import/mesh.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/devices.h"

namespace nybble::reader {

Mesh::Mesh(const Importer& importer, const Attribute& attribute) {
  const bool is_inline = attribute.kind == Attribute::Kind::Struct;
  const Dictionary& fields =
      (is_inline ? attribute : importer.symbol(attribute.as_string()).attributes.get("mesh"))
          .as_dictionary();
  for (const Attribute* axis : fields.array("axes")) {
    names_.push_back(axis->as_dictionary().string("name"));
    const int64_t size = axis->as_dictionary().integer("size");
    require(size > 0 && size <= ir::kMaxDevices / this->size(),
            "a mesh must have from 1 to {} devices", ir::kMaxDevices);
    sizes_.push_back(size);
  }
  // A mesh without axes may name the one device that holds an array.
  if (!sizes_.empty()) devices_ = fields.integers("device_ids");
  const Dims all = sequence(size());
  if (devices_.empty()) devices_ = all;
  require(std::ranges::is_permutation(devices_, all), "the devices {} do not fill a mesh of {}",
          devices_, sizes_);
}

ir::Split Mesh::split_along(const Dictionary& reference) const {
  const std::string_view name = reference.string("name");
  const size_t axis = std::ranges::find(names_, name) - names_.begin();
  require(axis < names_.size(), "the mesh has no axis {}", quoted(name));
  int64_t count = sizes_[axis];
  int64_t step = row_major_strides(sizes_)[axis];
  if (const Attribute* part = reference.find("sub_axis_info")) {
    const int64_t before = part->as_dictionary().integer("pre_size");
    count = part->as_dictionary().integer("size");
    require(before > 0 && count > 0 && sizes_[axis] % checked_mul(before, count) == 0,
            "({}){} is not a part of the axis {}", before, count, quoted(name));
    step *= sizes_[axis] / (before * count);
  }
  if (count == 1) return {};
  ir::Split split{count, Dims(devices_.size())};
  for (size_t i = 0; i < devices_.size(); ++i) split.parts[devices_[i]] = i / step % count;
  return split;
}

ir::Split Mesh::split(std::span<const Attribute* const> axes, const Attribute* only) const {
  ir::Split all;
  for (const Attribute* axis : axes) {
    const Dictionary& reference = axis->as_dictionary();
    const auto is_named = [&](const Attribute* name) {
      return name->as_string() == reference.string("name");
    };
    if (only == nullptr || std::ranges::any_of(only->as_array(), is_named)) {
      all = all.then(split_along(reference));
    }
  }
  return all;
}

std::vector<Dims> Mesh::groups(std::span<const Attribute* const> axes) const {
  const ir::Split positions = split(axes);
  require(ir::Sharding{{positions}}.is_balanced(), "the groups use a mesh axis twice");
  return positions.groups(size());
}

}  // namespace nybble::reader
