#include "kernel/nest/scatter_body.h"

#include "ir/scatter.h"
#include "kernel/code/reg_ops.h"

namespace nybble::kernel {

ScatterBody::Destination ScatterBody::destination_of(const Index& flat) {
  const auto& attrs = node_.attrs<ir::ScatterAttrs>();
  Reg is_valid = builder_.constant_bits(Type::Mask, 1);
  Index position = elements_.indexed(node_, flat, dims_, attrs.strides, attrs.ranges, {},
                                     attrs.clamps ? nullptr : &is_valid);
  return {std::move(position), is_valid};
}

void ScatterBody::update(const Index& flat, LoopPlan::Updates updates) {
  if (updates == LoopPlan::Updates::Interleaved) elements_.clamp_by_branches();
  const Destination to = destination_of(flat);
  std::vector<Reg> values(node_.attrs<ir::ScatterAttrs>().spills ? 1 : node_.shapes.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = elements_.at(ir::ScatterOperands(node_).updates[i], flat);
  if (updates == LoopPlan::Updates::ByLane) return update_by_lane(to, values);
  Addressing& addressing = elements_.addressing();
  addressing.prepare(targets_[0], node_.shape().type, to.position);
  builder_.when(to.is_valid, [&] { combine(addressing, to.position, values); }, Odds::Likely);
}

void ScatterBody::update_by_lane(const Destination& to, const std::vector<Reg>& values) {
  const int64_t last = node_.shape().count() - 1;
  const Type type = last < INT32_MAX ? Type::I32 : Type::I64;
  const Reg places = select(to.is_valid, elements_.addressing().value(to.position, type), -1);
  Addressing single(builder_, space_, 1);
  for (int lane = 0; lane < lanes_; ++lane) {
    const Reg place = builder_.extract(places, lane, 1);
    std::vector<Reg> own = values;
    for (Reg& value : own) value = builder_.extract(value, lane, 1);
    const auto update = [&] {
      combine(single, space_.data(last, 0, convert_unsigned(place, Type::I64)), own);
    };
    builder_.when(to.is_valid.constant_bits() ? to.is_valid : place > -1, update, Odds::Likely);
  }
}

void ScatterBody::combine(Addressing& addressing, const Index& position, std::vector<Reg> values) {
  if (!node_.regions.empty()) {
    builder_.fence();
    for (size_t i = 0, count = values.size(); i < count; ++i)
      values.insert(values.begin() + i, addressing.load(targets_[i], node_.shapes[i], position));
    values = apply_region(builder_, *node_.regions[0], values);
  }
  for (size_t i = 0; i < values.size(); ++i)
    addressing.store(targets_[i], node_.shapes[i].type, position, values[i]);
}

void ScatterBody::spill(const Index& flat, const Index& place) {
  const Destination from = destination_of(flat);
  const Shape& shape = node_.shape();
  builder_.when(from.is_valid, [&] {
    Addressing& addressing = elements_.addressing();
    builder_.fence();
    const Reg totals = addressing.load(targets_[0], shape, from.position);
    addressing.store(targets_[1], shape.type, place, totals);
    addressing.store(targets_[0], shape.type, from.position, constant_like(totals, -0.0));
  });
}

}  // namespace nybble::kernel
