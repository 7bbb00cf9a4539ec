#include "opt/attention/tile.h"

#include "ir/dot.h"
#include "ir/match.h"

namespace nybble::opt::attention {

using ir::Op;
using ir::Value;
using ir::Values;

Tile::Tile(ir::Builder& builder, const Sweep& sweep, const Tiling& tiling, const Values& arrays)
    : builder_(&builder), sweep_(&sweep), tiling_(&tiling) {
  for (size_t i = 0; i < arrays.size(); ++i) known_[{Array, i}] = arrays[i];
}

Value Tile::with(Op op, Value x, int64_t number) const {
  return builder_->binary(op, x, builder_->splat_bits(x.shape(), number));
}

void Tile::enter(const Dims& outer_axes, Value number) {
  for (size_t i = outer_axes.size(); i-- > 0;) {
    const int64_t size = sweep_->space.dims[outer_axes[i]];
    known_[{Coordinate, outer_axes[i]}] = i == 0 ? number : with(Op::Remainder, number, size);
    number = with(Op::Divide, number, size);
  }
}

void Tile::enter_block(Value block) {
  const auto [total, size] = tiling_->blocks;
  known_[{Block, 0}] = block;
  known_[{Coordinate, sweep_->space.queries}] =
      with(Op::Minimum, with(Op::Multiply, block, size), total - size);
}

void Tile::enter_chunk(Value chunk) {
  const auto [total, size] = tiling_->chunks;
  known_[{Chunk, 0}] = chunk;
  known_[{Coordinate, sweep_->space.keys}] =
      with(Op::Minimum, with(Op::Multiply, chunk, size), total - size);
}

Value Tile::read(int input, const Dims& dims, const Dims& strides) const {
  const ScoreSpace& space = sweep_->space;
  const ir::ViewAttrs& access = sweep_->inputs[input].access;
  const Value array = known_.at({Array, input});
  Values operands = {builder_->view(array, {array.count() - access.offset}, {1}, access.offset)};
  ir::GatherAttrs gather{strides};
  for (int64_t axis = 0; axis < space.dims.size(); ++axis) {
    const int64_t limit = space.dims[axis] - (axis == space.queries ? tiling_->blocks.size
                                              : axis == space.keys  ? tiling_->chunks.size
                                                                    : 1);
    if (access.strides[axis] == 0 || limit == 0) continue;
    gather.ranges.push_back({limit, access.strides[axis]});
    operands.push_back(builder_->broadcast(known_.at({Coordinate, axis}), dims));
  }
  for (const auto& [index, range] : sweep_->inputs[input].shifts) {
    gather.ranges.push_back(range);
    operands.push_back(read(index, dims, Dims(dims.size())));
  }
  if (gather.ranges.empty()) return builder_->view(operands[0], dims, strides);
  return builder_->add({Op::Gather, operands, {{array.type(), dims}}, std::move(gather)})[0];
}

Value Tile::read_matrix(int index, const Dims& dims, bool is_transposed) const {
  const Input& input = sweep_->inputs[index];
  const Dims order = is_transposed ? Dims{1, 0} : Dims{0, 1};
  if (input.step == nullptr) {
    const Dims& outer = input.access.strides;
    const Dims strides = {outer[sweep_->space.keys] + outer[sweep_->space.queries],
                          input.inner.sizes[0] > 1 ? input.inner.strides[0] : 0};
    return read(index, pick(dims, order), pick(strides, order));
  }
  ir::Node draft = *input.step;
  draft.shapes[0].dims = pick(dims, order);
  for (size_t i = 0; i < input.operands.size(); ++i)
    draft.operands[i] = read_matrix(input.operands[i], dims, is_transposed);
  return builder_->add(std::move(draft))[0];
}

Value Tile::matrix(int index, bool is_transposed) {
  const std::pair key(Matrix, 2 * index + (is_transposed ? 1 : 0));
  if (known_.contains(key)) return known_[key];
  const Input& input = sweep_->inputs[index];
  const Parts& lines = sweep_->space.has_keys(input.access) ? tiling_->chunks : tiling_->blocks;
  return known_[key] = read_matrix(index, {lines.size, input.inner.sizes[0]}, is_transposed);
}

Value Tile::compute(const Term& term, bool is_wide) {
  const Dims dims = is_wide ? tiling_->tile_dims() : Dims{tiling_->blocks.size};
  if (const std::optional<uint64_t> bits = ir::splat_bits(term.value))
    return builder_->splat_bits({term.value.type(), dims}, *bits);
  if (term.kind == Term::Read) {
    const Dims& strides = sweep_->inputs[term.inputs[0]].access.strides;
    const int64_t query_stride = strides[sweep_->space.queries];
    return read(
        term.inputs[0], dims,
        is_wide ? tiling_->ordered(query_stride, strides[sweep_->space.keys]) : Dims{query_stride});
  }
  if (term.kind == Term::Product) {
    const Value lhs = matrix(term.inputs[tiling_->are_keys_inner ? 0 : 1], false);
    const Value rhs = matrix(term.inputs[tiling_->are_keys_inner ? 1 : 0], true);
    return ir::dot(*builder_, lhs, rhs,
                   {{}, {}, {1}, {0}, term.node().attrs<ir::DotAttrs>().highest},
                   term.value.type());
  }
  ir::Node draft = term.node();
  draft.shapes[0].dims = dims;
  if (term.is_weight) draft.op = Op::ExpWeight;
  for (size_t i = 0; i < term.operands.size(); ++i)
    draft.operands[i] = is_wide ? wide(term.operands[i]) : row(term.operands[i]);
  return builder_->add(std::move(draft))[0];
}

Value Tile::wide(int index) {
  const Term& term = sweep_->terms[index];
  if (!term.has_keys && !ir::splat_bits(term.value))
    return builder_->broadcast(row(index), tiling_->tile_dims(), {tiling_->query_axis()});
  if (!known_.contains({Wide, index})) known_[{Wide, index}] = compute(term, true);
  return known_[{Wide, index}];
}

Value Tile::row(int index) {
  const Term& term = sweep_->terms[index];
  if (ir::splat_bits(term.value)) return compute(term, false);
  if (!known_.contains({Row, index})) known_[{Row, index}] = compute(term, false);
  return known_[{Row, index}];
}

Value Tile::without_repeats(Value x, bool of_keys, double fill) const {
  const Parts& parts = of_keys ? tiling_->chunks : tiling_->blocks;
  if (!parts.overlap()) return x;
  const Value repeats =
      with(Op::Subtract, with(Op::Multiply, of_keys ? chunk() : block(), parts.size),
           parts.total - parts.size);
  const Value places = builder_->iota({ElementType::I32, x.dims()},
                                      of_keys ? tiling_->key_axis() : tiling_->query_axis());
  return builder_->select(
      builder_->binary(Op::Less, places, builder_->broadcast(repeats, x.dims())),
      builder_->splat(x.shape(), fill), x);
}

Values Tile::loop(const Values& carried, FunctionRef<Value(Tile&, const Values&)> condition,
                  FunctionRef<Values(Tile&, const Values&)> body) const {
  Values invariant;
  for (const auto& [key, value] : known_) invariant.push_back(value);
  const auto inside = [&](auto callback) {
    return [&, callback](ir::Builder& builder, const Values& parameters) {
      Tile inner = *this;
      inner.builder_ = &builder;
      auto parameter = parameters.begin() + std::ssize(carried);
      for (auto& [key, value] : inner.known_) value = *parameter++;
      return callback(inner, {parameters.begin(), parameters.begin() + std::ssize(carried)});
    };
  };
  return builder_->while_loop(carried, invariant, inside(condition), inside(body));
}

}  // namespace nybble::opt::attention
