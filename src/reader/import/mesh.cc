#include "reader/import/mesh.h"

#include <algorithm>
#include <utility>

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
  devices_ = fields.integers("device_ids");
  if (sizes_.empty() && !devices_.empty()) lone_device_ = std::exchange(devices_, {})[0];
  const Dims all = sequence(size());
  if (devices_.empty()) devices_ = all;
  require(std::ranges::is_permutation(devices_, all), "the devices {} do not fill a mesh of {}",
          devices_, sizes_);
}

Mesh::SubAxis Mesh::find(const Attribute& reference) const {
  const bool is_name = reference.kind == Attribute::Kind::String;
  const std::string_view name = is_name ? reference.text : reference.as_dictionary().string("name");
  const size_t axis = std::ranges::find(names_, name) - names_.begin();
  require(axis < names_.size(), "the mesh has no axis {}", quoted(name));
  const Attribute* part = reference.fields.find("sub_axis_info");
  if (part == nullptr) return {axis, 1, sizes_[axis]};
  const int64_t before = part->as_dictionary().integer("pre_size");
  const int64_t count = part->as_dictionary().integer("size");
  require(before > 0 && count > 0 && sizes_[axis] % checked_mul(before, count) == 0,
          "({}){} is not a part of the axis {}", before, count, quoted(name));
  return {axis, before, before * count};
}

ir::Split Mesh::split_along(const SubAxis& part) const {
  if (part.last <= part.first) return {};
  require(part.last % part.first == 0, "two parts of the axis {} do not fit together",
          quoted(names_[part.axis]));
  const int64_t count = part.last / part.first;
  const int64_t step = row_major_strides(sizes_)[part.axis] * (sizes_[part.axis] / part.last);
  ir::Split split{count, Dims(devices_.size())};
  for (size_t i = 0; i < devices_.size(); ++i) split.parts[devices_[i]] = i / step % count;
  return split;
}

ir::Split Mesh::split(std::span<const Attribute* const> axes, const Attribute* only) const {
  ir::Split all;
  for (const Attribute* axis : axes) {
    const SubAxis part = find(*axis);
    if (only == nullptr) {
      all = all.then(split_along(part));
      continue;
    }
    for (const Attribute* reference : only->as_array()) {
      const SubAxis kept = find(*reference);
      if (kept.axis != part.axis) continue;
      all = all.then(split_along(
          {part.axis, std::max(part.first, kept.first), std::min(part.last, kept.last)}));
    }
  }
  return all;
}

std::vector<ir::Split> Mesh::axes() const {
  std::vector<ir::Split> splits(sizes_.size());
  for (size_t axis = 0; axis < sizes_.size(); ++axis) {
    splits[axis] = split_along({axis, 1, sizes_[axis]});
  }
  return splits;
}

std::vector<Dims> Mesh::groups(std::span<const Attribute* const> axes) const {
  const ir::Split positions = split(axes);
  require(ir::Sharding{{positions}}.is_balanced(), "the groups use a mesh axis twice");
  return positions.groups(size());
}

}  // namespace nybble::reader
