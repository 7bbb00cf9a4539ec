#include "opt/members/build_piece.h"

#include <algorithm>

#include "ir/pieces.h"

namespace nybble::opt {
namespace {

using ir::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;

// Builds one scope for a piece. Every region gets the piece's first member as its last parameter,
// since a constant is cut where it is used.
class PieceBuilder {
 public:
  PieceBuilder(Builder& builder, const Scope& scope, const Cutting& cutting, Value first_member)
      : builder_(builder), scope_(scope), cutting_(cutting), first_member_(first_member) {}

  void define(Value old, int64_t stride, Value piece) { pieces_[{old.id(), stride}] = piece; }
  Value piece_of(Value old, int64_t stride) const { return pieces_.at({old.id(), stride}); }

  Value cut(Value whole, int64_t stride) {
    if (stride == 0) return whole;
    const Shape shape = cutting_.narrowed(whole.shape(), stride);
    const int64_t period = stride * cutting_.members;
    const Dims dims = {whole.count() / period, cutting_.piece_members * stride};
    const ir::GatherAttrs window{{period, 1},
                                 {{cutting_.members - cutting_.piece_members, stride}}};
    const Node gather{
        Op::Gather, {whole, builder_.broadcast(first_member_, dims)}, {{shape.type, dims}}, window};
    return builder_.reshape(builder_.add(gather)[0], shape.dims);
  }

  // Once the parameters are defined.
  void build() {
    for (const auto& node : scope_.graph->nodes) {
      if (node->op == Op::Parameter) continue;
      builder_.set_location(node->location);
      const Values wanted = demanded(scope_, node->results());
      if (wanted.empty()) continue;
      if (node->op == Op::While || node->op == Op::Case || node->op == Op::Barrier) {
        const Values results =
            node->op == Op::Barrier ? build_barrier(*node, wanted) : build_control(*node, wanted);
        for (size_t i = 0; i < wanted.size(); ++i)
          define(wanted[i], stride_of(wanted[i]), results[i]);
        continue;
      }
      for (const Value result : wanted) {
        for (const int64_t stride : scope_.strides[result.id()])
          define(result, stride,
                 build_plain(*node, *stride_in_first_result(result, stride))[result.index]);
      }
    }
  }

 private:
  static Values demanded(const Scope& scope, Values values) {
    std::erase_if(values, [&](Value value) { return scope.strides[value.id()].empty(); });
    return values;
  }

  int64_t stride_of(Value value) const { return scope_.strides[value.id()][0]; }

  Values build_plain(const Node& node, int64_t stride) {
    if (node.kind() == ir::OpKind::Source) return {cut(builder_.add(node)[0], stride)};
    Node draft = cutting_.narrowed(node, stride);
    const Dims strides = *cutting_.operand_strides(node, stride);
    for (size_t i = 0; i < strides.size(); ++i)
      draft.operands[i] = piece_of(node.operands[i], strides[i]);
    return builder_.add(std::move(draft));
  }

  Values build_barrier(const Node& node, const Values& wanted) {
    Values operands;
    for (const Value result : wanted)
      operands.push_back(piece_of(node.operands[result.index], stride_of(result)));
    return builder_.add({Op::Barrier, operands, ir::shapes_of(operands)});
  }

  Values build_control(const Node& node, const Values& wanted) {
    const auto& inner = scope_.inner.at(node.id);
    const size_t skipped = node.op == Op::Case ? 1 : 0;
    Node draft{node.op};
    for (size_t i = skipped; i < node.operands.size(); ++i) {
      for (const int64_t stride : inner[0]->strides[inner[0]->graph->parameters[i - skipped].id()])
        draft.operands.push_back(piece_of(node.operands[i], stride));
    }
    draft.operands.push_back(first_member_);
    const auto add_region = [&](const Scope& scope, FunctionRef<Values(PieceBuilder&)> results) {
      draft.regions.push_back(
          ir::make_region(ir::shapes_of(draft.operands), [&](Builder& builder, const Values& all) {
            PieceBuilder piece(builder, scope, cutting_, all.back());
            const Values old = demanded(scope, scope.graph->parameters);
            for (size_t i = 0; i < old.size(); ++i)
              piece.define(old[i], piece.stride_of(old[i]), all[i]);
            piece.build();
            return results(piece);
          }));
    };
    const auto wanted_results = [&](PieceBuilder& piece) {
      Values results;
      for (const Value result : wanted)
        results.push_back(
            piece.piece_of(piece.scope_.graph->results[result.index], stride_of(result)));
      return results;
    };
    if (node.op == Op::While) {
      add_region(*inner.back(), [](PieceBuilder& piece) { return Values{piece.condition()}; });
      add_region(*inner[0], wanted_results);
    } else {
      for (const auto& branch : inner) add_region(*branch, wanted_results);
      draft.operands.insert(draft.operands.begin(), piece_of(node.operands[0], 0));
    }
    draft.shapes = ir::shapes_of(draft.regions.back()->results);
    return builder_.add(std::move(draft));
  }

  Value condition() {
    if (!scope_.mask) return piece_of(scope_.graph->results[0], 0);
    const Value mask = piece_of(scope_.mask, stride_of(scope_.mask));
    return builder_.reduce(mask, sequence(mask.rank()), Op::Or);
  }

  Builder& builder_;
  const Scope& scope_;
  const Cutting& cutting_;
  Value first_member_;
  std::map<std::pair<int, int64_t>, Value> pieces_;
};

}  // namespace

Values build_pieces(Builder& builder, const Values& operands, const Demands& demands,
                    const Cutting& cutting) {
  const Scope& scope = demands.scope();
  const Node& loop = demands.loop();
  ir::PiecesAttrs attrs{cutting.members, cutting.piece_members};
  Node draft{Op::Pieces, {}, loop.shapes};

  Builder inner;
  PieceBuilder piece(inner, scope, cutting, inner.parameter({ElementType::I32, {}}));
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value old = scope.graph->parameters[i];
    const Dims& strides = scope.strides[old.id()];
    if (i < loop.shapes.size()) {
      const bool stays_apart =
          !strides.empty() && strides[0] != 0 && cutting.members % cutting.piece_members == 0;
      attrs.strides.push_back(scope.strides[loop.result(static_cast<int>(i)).id()][0]);
      attrs.sources.push_back(stays_apart ? std::ssize(draft.operands) : -1);
    }
    if (strides.empty()) continue;
    draft.operands.push_back(operands[i]);
    const Value whole = inner.parameter(old.shape());
    piece.define(old, strides[0], piece.cut(whole, strides[0]));
  }
  piece.build();
  Values results = loop.results();
  for (Value& result : results) result = piece.piece_of(result, attrs.strides[result.index]);
  draft.regions = {inner.finish(results)};
  draft.attributes = std::move(attrs);
  return builder.add(std::move(draft));
}

}  // namespace nybble::opt
