#include "opt/dots/product.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "opt/dots/bands.h"
#include "opt/dots/weight_order.h"

namespace nybble::opt::dots {
namespace {

using ir::Value;

// With this many rows at a time, reading the other operand once more costs little.
constexpr int64_t kEnoughLines = 64;
constexpr int64_t kLeastVectorLines = 8;
// Writing a result so much larger one element at a time costs more than copying the operand.
constexpr int64_t kLargeResultRatio = 2;

bool includes(const Dims& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

class ProductBuilder {
 public:
  ProductBuilder(ir::Builder& builder, const Space& space, Operand lhs, Operand rhs,
                 bool keeps_roles)
      : builder_(builder),
        space_(space),
        lhs_(std::move(lhs)),
        rhs_(std::move(rhs)),
        keeps_roles_(keeps_roles) {}

  Product build(ElementType type, library::Arithmetic arithmetic, const Machine& machine) {
    allows_words_ = type == ElementType::F32 && !keeps_roles_;
    const Dims written_axes = space_.result_axes();
    const auto [larger, smaller] = by_size();
    std::optional<Access> restored;
    if (!keeps_roles_ && is_packed(larger->values.array.type()))
      restored = follow_weights(space_, *larger, *smaller);
    choose_depth();
    rows_ = choose_lines(lhs_, rhs_, {});
    columns_ = choose_lines(rhs_, lhs_, rows_);
    batch_ = space_.result_axes();
    std::erase_if(batch_, [&](int64_t a) { return includes(rows_, a) || includes(columns_, a); });
    separate_batch(lhs_.values, rows_);
    separate_batch(rhs_.values, columns_);

    const Dims result_strides = space_.strides(space_.result());
    library::MatmulSpec spec{
        .type = type,
        .batch = space_.sizes(batch_),
        .rows = count(rows_),
        .columns = count(columns_),
        .depth = count(depth_),
        .out = {innermost(result_strides, rows_), innermost(result_strides, columns_),
                pick(result_strides, batch_)},
        .arithmetic = arithmetic};
    if (may_be_banded(lhs_.values.array)) spec.banded = library::Side::Rows;
    if (may_be_banded(rhs_.values.array)) spec.banded = library::Side::Columns;
    OperandInputs lhs = add_operand(lhs_, rows_, spec.lhs, spec.lhs_quantization);
    OperandInputs rhs = add_operand(rhs_, columns_, spec.rhs, spec.rhs_quantization);

    const Dims axes = space_.result_axes();
    auto routine = std::make_shared<const ProductRoutine>(std::move(spec), std::move(lhs),
                                                          std::move(rhs), machine);
    Value result = ir::call_routine(builder_, routine, inputs_, {{type, space_.sizes(axes)}})[0];
    if (restored)
      result = space_.load(builder_, {result, restored->offset, restored->strides}, written_axes);
    return {result, std::move(routine), lhs_.values.array, rhs_.values.array};
  }

 private:
  int64_t count(const Dims& axes) const { return product(space_.sizes(axes)); }

  static int64_t innermost(const Dims& strides, const Dims& axes) {
    return axes.empty() ? 0 : strides[axes.back()];
  }

  // Whether the axes, outermost first, step through an array as one would.
  bool merge(const Access& access, const Dims& axes) const {
    const Dims strides = space_.strides(access);
    for (size_t i = 1; i < axes.size(); ++i) {
      if (strides[axes[i - 1]] != strides[axes[i]] * space_.axis(axes[i]).size) return false;
    }
    return true;
  }

  // Copies an array so that the given axes come last, in that order.
  void copy(Access& access, const Dims& last) {
    Dims order = space_.result_axes();
    std::erase_if(order, [&](int64_t a) { return includes(last, a) || !space_.varies(access, a); });
    order = concat(order, last);
    access = space_.dense(space_.load(builder_, access, order), order);
  }

  bool is_smaller(const Operand& operand, const Operand& other) const {
    return space_.distinct_elements(operand.values) < space_.distinct_elements(other.values);
  }

  std::pair<Operand*, Operand*> by_size() {
    return is_smaller(lhs_, rhs_) ? std::pair(&rhs_, &lhs_) : std::pair(&lhs_, &rhs_);
  }

  // Whether the innermost axis of the depth fills a word or a byte, beside those of other lines.
  bool lies_in_words(const Operand& operand) const {
    const Access& values = operand.values;
    if (!allows_words_ || depth_.size() < 2 || !is_low_bit(values.array.type())) return false;
    const Dims strides = space_.strides(values);
    const Dims words(depth_.begin(), depth_.end() - 1);
    const int64_t run = space_.axis(depth_.back()).size;
    const int64_t word_stride = strides[words.back()];
    const int64_t run_bits = run * bit_width(values.array.type());
    return (run_bits == 32 || run_bits == 8) && strides[depth_.back()] == 1 &&
           merge(values, words) && word_stride > run && word_stride % run == 0 &&
           std::ranges::count(pick(strides, space_.result_axes()), 1) == 0;
  }

  // Any order of the depth gives the same sum, so it follows the larger operand if it can.
  void choose_depth() {
    depth_ = space_.axes({Role::Depth});
    const auto [larger, smaller] = by_size();
    for (const Operand* leader : {larger, smaller}) {
      const Dims strides = space_.strides(leader->values);
      std::ranges::sort(depth_, [&](int64_t a, int64_t b) {
        return std::pair(std::abs(strides[a]), b) > std::pair(std::abs(strides[b]), a);
      });
      if (merge(leader->values, depth_) || lies_in_words(*leader)) break;
    }
    for (Operand* operand : {larger, smaller}) {
      if (!merge(operand->values, depth_) && !lies_in_words(*operand))
        copy(operand->values, depth_);
    }
  }

  // The rows or columns: the best run of axes along which only `own` changes.
  Dims choose_lines(Operand& own, Operand& other, const Dims& taken) {
    Dims candidates = space_.result_axes();
    std::erase_if(candidates, [&](int64_t axis) {
      const auto varies = [&](const Access* array) { return space_.varies(*array, axis); };
      const auto is_indexed = [&](const Access* array) { return indexes(*array, axis); };
      return includes(taken, axis) ||
             (keeps_roles_ &&
              space_.axis(axis).role != (&own == &lhs_ ? Role::Row : Role::Column)) ||
             std::ranges::any_of(other.arrays(), varies) ||
             std::ranges::any_of(own.arrays(), is_indexed);
    });
    Dims in_place = best_run(candidates, own.values);
    Dims if_copied = best_run(candidates, space_.result());
    const bool are_few = count(in_place) < std::min(kEnoughLines, count(if_copied));
    const Dims strides = space_.strides(space_.result());
    const bool scatter_result =
        innermost(strides, in_place) != 1 && innermost(strides, if_copied) == 1 &&
        kLargeResultRatio * space_.distinct_elements(own.values) <= count(space_.result_axes());
    const bool copies = keeps_roles_ ? in_place != if_copied
                                     : scatter_result || (are_few && is_smaller(own, other));
    if (!copies) return in_place;
    copy(own.values, concat(if_copied, depth_));
    return if_copied;
  }

  // Matrices that are interleaved with each other would be read one element from each cache line.
  void separate_batch(Access& access, const Dims& lines) {
    const Dims strides = space_.strides(access);
    const auto is_innermost = [&](int64_t axis) {
      return strides[axis] == 1 && space_.axis(axis).size >= kLeastVectorLines;
    };
    if (!is_low_bit(access.array.type()) && std::ranges::any_of(batch_, is_innermost) &&
        innermost(strides, lines) != 1 && innermost(strides, depth_) != 1) {
      copy(access, concat(lines, depth_));
    }
  }

  bool indexes(const Access& access, int64_t axis) const {
    const Dims strides = space_.strides(access);
    return std::ranges::any_of(space_.axes({Role::Index}), [&](int64_t index) {
      return strides[index] != 0 && space_.varies(space_.axis(index).index, axis);
    });
  }

  // A run that fills vectors straight from memory beats any that does not.
  Dims best_run(const Dims& axes, const Access& access) const {
    const Dims strides = space_.strides(access);
    const auto worth = [&](const Dims& run) {
      return std::pair(innermost(strides, run) == 1 && count(run) >= kLeastVectorLines, count(run));
    };
    Dims best;
    Dims run;
    for (const int64_t axis : axes) {
      run.push_back(axis);
      if (!merge(access, run) || !merge(space_.result(), run)) run = {axis};
      if (worth(run) >= worth(best)) best = run;
    }
    return best;
  }

  // Without the innermost axes along which an array stays the same.
  Dims between_groups(const Access& access, Dims axes) const {
    while (!axes.empty() && !space_.varies(access, axes.back())) axes.pop_back();
    return axes;
  }

  OperandInputs add_operand(Operand& operand, const Dims& lines, library::MatrixLayout& layout,
                            library::Quantization& quantization) {
    OperandInputs inputs;
    layout = add_array(operand.values, lines, depth_, inputs.values);
    if (lies_in_words(operand)) {
      layout.depth_run = space_.axis(depth_.back()).size;
      layout.depth_stride =
          space_.strides(operand.values)[depth_[depth_.size() - 2]] / layout.depth_run;
    }
    if (operand.table) {
      const bool is_bytes = converts_exactly(narrowest_type(operand.table), ElementType::I8);
      quantization.table = is_bytes ? library::Table::Bytes : library::Table::Floats;
      inputs.table = add_input(operand.table);
    }
    library::for_each_term(
        [&](library::TermInfo term, auto& access, auto& groups, auto& input) {
          if (!access) return;
          if (term.span == library::Span::Weight) {
            if (!merge(*access, lines) || !merge(*access, depth_))
              copy(*access, concat(lines, depth_));
            groups = library::GroupLayout{add_array(*access, lines, depth_, input.emplace())};
            return;
          }
          if (term.span == library::Span::Group)
            groups = add_gathered(operand, *access, lines, input);
          if (!groups) groups = add_groups(*access, lines, input);
        },
        operand, quantization, inputs.terms);
    return inputs;
  }

  // Terms may be gathered if they all have the same indices, which this gives to the operand.
  std::optional<library::GroupLayout> add_gathered(Operand& operand, const Access& access,
                                                   const Dims& lines,
                                                   std::optional<ArrayInput>& input) {
    const std::optional<GatheredGroups> gathered = space_.gathered_groups(access);
    if (!gathered || operand.outer_scale || operand.outer_bias ||
        !converts_exactly(gathered->indices.array.type(), ElementType::I64)) {
      return std::nullopt;
    }
    const auto& [numbers, indices, range] = *gathered;
    const Value wide = builder_.convert(space_.load(builder_, indices, depth_), ElementType::I64);
    const Value clamped = builder_.convert(
        builder_.binary(ir::Op::Minimum, builder_.splat_bits(wide.shape(), range.limit),
                        builder_.binary(ir::Op::Maximum, wide, builder_.splat(wide.shape(), 0))),
        ElementType::I32);
    const Dims outer_lines = between_groups(numbers, lines);
    if (!merge(numbers, outer_lines) ||
        (operand.group_indices && operand.group_indices->array != clamped)) {
      return std::nullopt;
    }
    operand.group_indices = space_.dense(clamped, depth_);
    library::GroupLayout groups{add_array(numbers, outer_lines, {}, input.emplace()),
                                count(lines) / count(outer_lines), 1, range.limit + 1};
    groups.layout.depth_stride = range.stride;
    return groups;
  }

  library::GroupLayout add_groups(Access& access, const Dims& lines,
                                  std::optional<ArrayInput>& input) {
    const Dims outer_lines = between_groups(access, lines);
    const Dims outer_depth = between_groups(access, depth_);
    if (const auto uneven =
            depth_.size() == 1 ? space_.uneven_groups(access, depth_[0]) : std::nullopt) {
      const auto& [numbers, group] = *uneven;
      if (merge(numbers, outer_lines)) {
        return library::GroupLayout{add_array(numbers, outer_lines, depth_, input.emplace()),
                                    count(lines) / count(outer_lines), group};
      }
    }
    if (!merge(access, outer_lines) || !merge(access, outer_depth)) {
      copy(access, concat(outer_lines, outer_depth));
    }
    return library::GroupLayout{add_array(access, outer_lines, outer_depth, input.emplace()),
                                count(lines) / count(outer_lines),
                                count(depth_) / count(outer_depth)};
  }

  library::MatrixLayout add_array(const Access& access, const Dims& lines, const Dims& depth,
                                  ArrayInput& array) {
    const Dims strides = space_.strides(access);
    array.input = add_input(access.array);
    for (const int64_t number : space_.axes({Role::Index})) {
      if (strides[number] == 0) continue;
      const Axis& axis = space_.axis(number);
      array.indices.push_back({add_input(axis.index.array), axis.index.array.type(),
                               axis.index.offset, pick(space_.strides(axis.index), batch_),
                               axis.size - 1, strides[number]});
    }
    return {access.array.type(), innermost(strides, lines), innermost(strides, depth),
            access.offset, pick(strides, batch_)};
  }

  size_t add_input(Value value) {
    inputs_.push_back(value);
    return inputs_.size() - 1;
  }

  ir::Builder& builder_;
  Space space_;
  Operand lhs_;
  Operand rhs_;
  bool keeps_roles_;
  bool allows_words_ = false;
  Dims batch_;
  Dims rows_;
  Dims columns_;
  Dims depth_;
  ir::Values inputs_;
};

}  // namespace

Product build_product(ir::Builder& builder, const Space& space, Operand lhs, Operand rhs,
                      ElementType type, library::Arithmetic arithmetic, const Machine& machine,
                      bool keeps_roles) {
  return ProductBuilder(builder, space, std::move(lhs), std::move(rhs), keeps_roles)
      .build(type, arithmetic, machine);
}

}  // namespace nybble::opt::dots
