#include "opt/dots/ragged.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ir/match.h"
#include "library/grouped_product.h"
#include "library/scratch.h"

namespace nybble::opt::dots {
namespace {

using ir::Op;
using ir::Value;
using library::Ragged;

// Its last two operands are where each range begins and ends, as I64.
class GroupedRoutine final : public ir::Routine {
 public:
  GroupedRoutine(std::shared_ptr<const ProductRoutine> all, Ragged ragged, const Machine& machine)
      : all_(std::move(all)), ragged_(ragged), machine_(machine) {}

  std::string describe() const override {
    return fmt::format("ragged {} of {}", ragged_ == Ragged::Rows ? "rows" : "depth",
                       all_->describe());
  }
  double flops() const override { return all_->flops() / all_->spec().batch.back(); }

  void run(const ir::RoutineCall& call) const override {
    const library::MatmulSpec& spec = all_->spec();
    const int64_t size = ragged_ == Ragged::Rows ? spec.rows : spec.depth;
    const auto* begins = reinterpret_cast<const int64_t*>(call.inputs.last(2)[0]);
    const auto* ends = reinterpret_cast<const int64_t*>(call.inputs.last(2)[1]);
    std::vector<library::Range> ranges(product(spec.batch));
    for (size_t i = 0; i < ranges.size(); ++i) {
      const int64_t begin = std::clamp<int64_t>(begins[i], 0, size);
      ranges[i] = {begin, std::clamp(ends[i], begin, size)};
    }
    const library::Scratch<int64_t> offsets(all_->offset_count());
    multiply_groups(spec, ragged_, ranges, all_->bind(call, offsets.data()), call.outputs[0],
                    call.pool, machine_);
  }

 private:
  std::shared_ptr<const ProductRoutine> all_;
  Ragged ragged_;
  Machine machine_;
};

// select(begins <= position & position < ends, values, 0)
struct Masked {
  Access values;
  Access begins;
  Access ends;
  Access position;
};

Access operand_of(const Access& access, size_t index) {
  return {access.array.node->operands[index], access.offset, access.strides};
}

bool is_same(const Space& space, const Access& a, const Access& b) {
  return a.array == b.array && a.offset == b.offset && space.strides(a) == space.strides(b);
}

bool counts_from_zero(const Access& access) {
  const Value array = access.array;
  const ElementType type = array.type();
  return access.offset == 0 && is_integer(type) && type != ElementType::U64 &&
         (array.op() == Op::Iota ||
          (array.op() == Op::Convert && array.node->operands[0].op() == Op::Iota &&
           array.count() <= decode_number(highest_bits(type), type)));
}

std::optional<Masked> as_masked(Space& space, const Access& operand) {
  const Access select = space.trace(operand);
  if (select.array.op() != Op::Select || ir::splat_number(select.array.node->operands[2]) != 0)
    return std::nullopt;
  const Access both = space.trace(operand_of(select, 0));
  if (both.array.op() != Op::And) return std::nullopt;
  Access from = space.trace(operand_of(both, 0));
  Access below = space.trace(operand_of(both, 1));
  if (from.array.op() == Op::Less) std::swap(from, below);
  if (from.array.op() != Op::LessEqual || below.array.op() != Op::Less) return std::nullopt;
  Masked masked{operand_of(select, 1), space.trace(operand_of(from, 0)),
                space.trace(operand_of(below, 1)), space.trace(operand_of(from, 1))};
  const Access position = space.trace(operand_of(below, 0));
  const ElementType type = from.array.node->operands[0].type();
  if (!is_integer(type) || type == ElementType::U64 ||
      below.array.node->operands[0].type() != type || !counts_from_zero(position) ||
      !is_same(space, position, masked.position)) {
    return std::nullopt;
  }
  return masked;
}

bool varies_behind_views(Space space, const Access& access, int64_t axis) {
  const Access traced = space.trace(access);
  return space.varies(traced, axis);
}

// The axes of the dot, as those of a batch of grouped products.
struct Roles {
  Ragged ragged;
  Dims batch;  // The groups come last.
  Dims rows;
  Dims columns;
  Dims depth;
};

std::optional<Roles> find_roles(const Space& space, const Masked& lhs) {
  Dims positions = space.axes({Role::Batch, Role::Row, Role::Column, Role::Depth});
  Dims groups = positions;
  const auto bounds_vary = [&](int64_t a) {
    return space.varies(lhs.begins, a) || space.varies(lhs.ends, a);
  };
  std::erase_if(positions, [&](int64_t axis) { return !space.varies(lhs.position, axis); });
  if (positions.size() != 1 || space.strides(lhs.position)[positions[0]] != 1 ||
      bounds_vary(positions[0]))
    return std::nullopt;
  const Role role = space.axis(positions[0]).role;
  std::erase_if(groups, [&](int64_t axis) {
    return !bounds_vary(axis) || varies_behind_views(space, lhs.values, axis) ||
           (space.axis(axis).role == Role::Depth) == (role == Role::Depth);
  });
  if (groups.size() != 1 || role == Role::Batch) return std::nullopt;
  Roles roles{role == Role::Row ? Ragged::Rows : Ragged::Depth, space.axes({Role::Batch}),
              space.axes({Role::Row}), space.axes({Role::Column}), space.axes({Role::Depth})};
  if (role == Role::Row) {
    roles.batch = concat(roles.batch, std::exchange(roles.rows, positions));
    std::erase(roles.batch, positions[0]);
  }
  for (Dims* axes : {&roles.batch, &roles.rows, &roles.depth}) std::erase(*axes, groups[0]);
  roles.batch.push_back(groups[0]);
  if (std::ranges::any_of(concat(roles.rows, roles.depth), bounds_vary) ||
      (role == Role::Depth && roles.depth != positions)) {
    return std::nullopt;
  }
  return roles;
}

}  // namespace

std::optional<Product> build_ragged_product(ir::Builder& builder, Space space, ElementType type,
                                            library::Arithmetic arithmetic,
                                            const Machine& machine) {
  const std::optional<Masked> masked = as_masked(space, space.lhs());
  if (!masked) return std::nullopt;
  const std::optional<Masked> other = as_masked(space, space.rhs());
  const std::optional<Roles> roles = find_roles(space, *masked);
  if (!roles) return std::nullopt;
  const auto& [ragged, batch, rows, columns, depth] = *roles;
  const bool is_alike = other && is_same(space, other->begins, masked->begins) &&
                        is_same(space, other->ends, masked->ends) &&
                        is_same(space, other->position, masked->position);
  const auto count = [&](const Dims& axes) { return product(space.sizes(axes)); };
  const auto load = [&](const Access& access, const Dims& lines) {
    return builder.reshape(space.load(builder, access, concat(concat(batch, lines), depth)),
                           concat(space.sizes(batch), Dims{count(lines), count(depth)}));
  };
  const Value lhs = load(masked->values, rows);
  const Value rhs = load(is_alike ? other->values : space.rhs(), columns);
  const Dims shared = sequence(std::ssize(batch));
  const Dims summed = {lhs.rank() - 1};
  const Shape all{type, concat(space.sizes(batch), Dims{count(rows), count(columns)})};
  Space dense({Op::Dot, {lhs, rhs}, {all}, ir::DotAttrs{shared, shared, summed, summed}}, lhs, rhs);
  Operand left(dense.trace(dense.lhs()));
  // The experts count as the larger operand, however often the rows are repeated here.
  Operand right =
      ragged == Ragged::Rows && type == ElementType::F32
          ? recognise_operand(builder, dense, dense.rhs(), Access{builder.scalar(type, 0)})
          : Operand(dense.trace(dense.rhs()));
  Product grouped = build_product(builder, dense, std::move(left), std::move(right), type,
                                  arithmetic, machine, true);
  if (grouped.routine->spec().batch != space.sizes(batch)) return std::nullopt;

  ir::Values operands = grouped.result.node->operands;
  for (const Access& bounds : {masked->begins, masked->ends})
    operands.push_back(builder.convert(space.load(builder, bounds, batch), ElementType::I64));
  Dims stored = concat(concat(batch, rows), columns);
  if (ragged == Ragged::Rows) std::erase(stored, batch.back());
  const Value result =
      ir::call_routine(builder, std::make_shared<GroupedRoutine>(grouped.routine, ragged, machine),
                       operands, {{type, space.sizes(stored)}})[0];
  grouped.result = space.load(builder, space.dense(result, stored), space.result_axes());
  return grouped;
}

}  // namespace nybble::opt::dots
