#include "opt/split_complex.h"

#include <algorithm>

#include "expand/complex_elementwise.h"
#include "ir/match.h"
#include "ir/rewrite.h"
#include "opt/dots/space.h"
#include "opt/tidy_loop.h"

namespace nybble::opt {
namespace {

using expand::math::Complex;
using expand::math::Expr;
using ir::Builder;
using ir::Graph;
using ir::Node;
using ir::Op;
using ir::Region;
using ir::Value;
using ir::Values;
using T = ElementType;

// What became of one value. A real value is its `whole`. A complex one has its interleaved
// `whole`, or its parts, and gains the other form when a user needs it.
struct Forms {
  Value whole;
  Value re;
  Value im;
  bool began_whole = !re;
};

Shape part_shape(const Shape& shape) { return {real_type(shape.type), shape.dims}; }

bool touches_complex(const Node& node) {
  return std::ranges::any_of(node.shapes, [](const Shape& s) { return is_complex(s.type); }) ||
         std::ranges::any_of(node.operands, [](Value x) { return is_complex(x.type()); });
}

Value as_integers(Builder& builder, Value complex64) {
  if (const Tensor* tensor = ir::constant_of(complex64)) {
    return builder.constant({{T::U64, complex64.dims()}, tensor->memory});
  }
  return builder.reinterpret(complex64, {T::U64, complex64.dims()});
}

// Which is 0 for the real part and 1 for the imaginary part.
Value extract_part(Builder& builder, Value whole, int which) {
  const Shape part = part_shape(whole.shape());
  if (const Tensor* tensor = ir::constant_of(whole); tensor != nullptr && whole.count() == 1) {
    return builder.splat_bits(part, tensor->bits(which));
  }
  if (whole.type() == T::C64) {
    const Expr both{&builder, as_integers(builder, whole)};
    return bitcast(convert(which == 0 ? both : both >> 32, T::U32), T::F32).value;
  }
  const Value pairs = builder.reinterpret(whole, {part.type, {whole.count(), 2}});
  Dims strides = row_major_strides(part.dims);
  for (int64_t& stride : strides) stride *= 2;
  return builder.view(pairs, part.dims, strides, which);
}

Value interleave(Builder& builder, Value re, Value im) {
  const Shape shape{complex_type(re.type()), re.dims()};
  if (shape.type == T::C64) {
    // As one integer, both parts come from one elementwise kernel with plain stores.
    const auto bits = [&](Value x) { return convert(bitcast(Expr{&builder, x}, T::U32), T::U64); };
    return builder.reinterpret((bits(re) | (bits(im) << 32)).value, shape);
  }
  const Dims column = concat(re.dims(), Dims{1});
  const Values parts{builder.reshape(re, column), builder.reshape(im, column)};
  return builder.reinterpret(builder.concatenate(parts, re.rank()), shape);
}

Forms new_parameter(Builder& builder, const Shape& shape, bool split) {
  if (!split || !is_complex(shape.type)) return {builder.parameter(shape)};
  return {{}, builder.parameter(part_shape(shape)), builder.parameter(part_shape(shape))};
}

// Rewrites one graph into a builder.
class Splitter {
 public:
  Splitter(Builder& builder, const Graph& graph, const std::vector<Forms>& arguments)
      : builder_(builder), forms_(graph.value_count) {
    for (size_t i = 0; i < arguments.size(); ++i) forms_[graph.parameters[i].id()] = arguments[i];
    for (const auto& node : graph.nodes) {
      builder.set_location(node->location);
      if (node->op != Op::Parameter) rewrite(*node);
    }
  }

  Values wholes(const Values& values) {
    Values result;
    for (const Value value : values) result.push_back(whole(value));
    return result;
  }

  // Two values for each complex one.
  Values flattened(const Values& values) {
    Values result;
    for (const Value value : values) append(result, value, true);
    return result;
  }

 private:
  Value whole(Value value) {
    Forms& forms = forms_[value.id()];
    if (!forms.whole) forms.whole = interleave(builder_, forms.re, forms.im);
    return forms.whole;
  }

  // Each part of a real value is the value itself.
  Value part(Value value, int which) {
    Forms& forms = forms_[value.id()];
    if (!is_complex(value.type())) return forms.whole;
    Value& known = which == 0 ? forms.re : forms.im;
    if (!known) known = extract_part(builder_, forms.whole, which);
    return known;
  }

  Complex parts(Value value) {
    const Expr re{&builder_, part(value, 0)};
    return {re, is_complex(value.type()) ? Expr{&builder_, part(value, 1)} : Expr{}};
  }

  void append(Values& values, Value value, bool split) {
    values.push_back(split ? part(value, 0) : whole(value));
    if (split && is_complex(value.type())) values.push_back(part(value, 1));
  }

  void define(Value value, Value re, Value im) {
    forms_[value.id()] = is_complex(value.type()) ? Forms{{}, re, im} : Forms{re};
  }

  void rewrite(const Node& node) {
    if (node.kind() == ir::OpKind::Control) return rewrite_control(node);
    const bool is_product = node.op == Op::Dot || node.op == Op::Convolution;
    if (node.kind() == ir::OpKind::Nest || node.op == Op::Sort) return rewrite_with_region(node);
    if (!touches_complex(node)) return keep(node);
    if (node.kind() == ir::OpKind::Elementwise) return rewrite_elementwise(node);
    if (node.kind() == ir::OpKind::Movement) return rewrite_movement(node);
    if (is_product) return rewrite_product(node);
    if (node.op != Op::Reshape) return keep(node);
    // Both forms are free, and the one that nothing uses is dropped.
    rewrite_each_part(node, {});
    const Forms& source = forms_[node.operands[0].id()];
    Forms& result = forms_[node.first_value_id];
    if (source.whole) result.whole = builder_.reshape(source.whole, node.shape().dims);
    result.began_whole = source.began_whole;
  }

  void keep(const Node& node) {
    Node draft = node;
    draft.operands = wholes(node.operands);
    const Values results = builder_.add(std::move(draft));
    for (size_t i = 0; i < results.size(); ++i) forms_[node.first_value_id + i] = {results[i]};
  }

  void rewrite_elementwise(const Node& node) {
    std::vector<Complex> operands;
    operands.reserve(node.operands.size());
    for (const Value operand : node.operands) operands.push_back(parts(operand));
    const Complex result = expand::lower_complex_elementwise(node, operands);
    define(node.result(), result.re.value, result.im.value);
  }

  // For an op that treats the real and the imaginary parts alike.
  void rewrite_each_part(const Node& node, const std::vector<Region>& regions) {
    const auto build = [&](int which) {
      Node draft{node.op, {}, {part_shape(node.shape())}, node.attributes, regions};
      for (const Value operand : node.operands) draft.operands.push_back(part(operand, which));
      return builder_.add(std::move(draft))[0];
    };
    const Value re = build(0);
    define(node.result(), re, build(1));
  }

  // An interleaved complex64 moves as one integer. The form that nothing uses is dropped.
  void rewrite_movement(const Node& node) {
    rewrite_each_part(node, {});
    if (node.shape().type != T::C64) return;
    Node draft{node.op, {}, {{T::U64, node.shape().dims}}, node.attributes};
    for (const Value operand : node.operands) {
      const Value source = forms_[operand.id()].whole;
      if (!source) return;
      draft.operands.push_back(source.type() == T::C64 ? as_integers(builder_, source) : source);
    }
    forms_[node.first_value_id].whole =
        builder_.reinterpret(builder_.add(std::move(draft))[0], node.shape());
  }

  // Four real products do the work of one complex product, and fewer if a side is real.
  void rewrite_product(const Node& node) {
    const Complex a = parts(node.operands[0]);
    const Complex b = parts(node.operands[1]);
    if (node.op == Op::Dot && a.im.value && b.im.value && sum_products(node, a, b)) return;
    const auto product = [&](Expr x, Expr y) {
      const Node draft{node.op, {x.value, y.value}, {part_shape(node.shape())}, node.attributes};
      return Expr{&builder_, builder_.add(draft)[0]};
    };
    const auto counts = [](Expr x) { return x.value && ir::splat_bits(x.value) != 0; };
    Expr re = product(a.re, b.re);
    Expr im = counts(a.im) ? product(a.im, b.re) : re.number(0);
    if (counts(b.im)) im = counts(a.im) ? im + product(a.re, b.im) : product(a.re, b.im);
    if (counts(a.im) && counts(b.im)) re = re - product(a.im, b.im);
    define(node.result(), re.value, im.value);
  }

  // A small or thin dot is the sum of its complex products, as the spec defines it.
  bool sum_products(const Node& node, Complex a, Complex b) {
    constexpr double kMostTerms = 1024;
    const dots::Space space(node, a.re.value, b.re.value);
    const Dims depth = space.axes({dots::Role::Depth});
    const double terms = static_cast<double>(node.shape().count()) * product(space.sizes(depth));
    // Such a product reads its matrix once, so copying out the parts would be most of its work.
    const bool has_vector = terms <= std::max(a.re.value.count(), b.re.value.count());
    if ((terms > kMostTerms && !has_vector) || !is_complex(node.shape().type)) return false;
    const Dims axes = concat(space.result_axes(), depth);
    const auto spread = [&](dots::Access access, Expr part) {
      access.array = builder_.convert(part.value, real_type(node.shape().type));
      return Expr{&builder_, space.load(builder_, access, axes)};
    };
    const auto sum = [&](Expr x) {
      const Dims summed = other_axes(x.value.rank(), sequence(axes.size() - depth.size()));
      return builder_.reshape(builder_.reduce(x.value, summed, Op::Add), node.shape().dims);
    };
    const Complex products = Complex{spread(space.lhs(), a.re), spread(space.lhs(), a.im)} *
                             Complex{spread(space.rhs(), b.re), spread(space.rhs(), b.im)};
    define(node.result(), sum(products.re), sum(products.im));
    return true;
  }

  // Adds the node with two results for each complex one.
  void add_flattened(const Node& node, Values operands, std::vector<Region> regions) {
    Node draft{node.op, std::move(operands), {}, node.attributes, std::move(regions)};
    for (const Shape& shape : node.shapes) {
      draft.shapes.insert(draft.shapes.end(), is_complex(shape.type) ? 2 : 1, part_shape(shape));
    }
    const Values results = builder_.add(std::move(draft));
    size_t next = 0;
    for (const Value result : node.results()) {
      const Value first = results[next++];
      define(result, first, is_complex(result.type()) ? results[next++] : Value{});
    }
  }

  static Region split_region(const Graph& graph, const std::vector<bool>& splits) {
    Builder builder;
    std::vector<Forms> arguments;
    arguments.reserve(splits.size());
    for (size_t i = 0; i < splits.size(); ++i) {
      arguments.push_back(new_parameter(builder, graph.parameters[i].shape(), splits[i]));
    }
    return builder.finish(Splitter(builder, graph, arguments).flattened(graph.results));
  }

  // A comparator takes its scalars in pairs, so a complex input gives a.re, b.re, a.im, b.im.
  static Region split_comparator(const Graph& graph) {
    Builder builder;
    std::vector<Forms> arguments;
    for (size_t i = 0; i < graph.parameters.size(); i += 2) {
      const Shape& shape = graph.parameters[i].shape();
      Forms a = new_parameter(builder, shape, true);
      Forms b = new_parameter(builder, shape, true);
      std::swap(a.im, b.re);
      arguments.insert(arguments.end(), {a, b});
    }
    return builder.finish(Splitter(builder, graph, arguments).flattened(graph.results));
  }

  // A few updates of an interleaved array go to it as it is, with an axis for the two parts.
  void rewrite_linear(const Node& node, const std::vector<Region>& regions) {
    if (node.op != Op::Scatter || !forms_[node.operands[0].id()].began_whole ||
        node.operands[1].count() > node.shape().count() / 4) {
      return rewrite_each_part(node, regions);
    }
    ir::ScatterAttrs attrs = node.attrs<ir::ScatterAttrs>();
    for (int64_t& stride : attrs.strides) stride *= 2;
    for (ir::IndexRange& range : attrs.ranges) range.stride *= 2;
    attrs.strides.push_back(1);
    Values operands;
    for (const Value operand : node.operands) {
      const Shape pairs{real_type(operand.type()), concat(operand.dims(), Dims{2})};
      operands.push_back(is_complex(operand.type()) ? builder_.reinterpret(whole(operand), pairs)
                                                    : builder_.broadcast(whole(operand), pairs.dims,
                                                                         sequence(operand.rank())));
    }
    const Value pairs = builder_.add({node.op, operands, {operands[0].shape()}, attrs, regions})[0];
    forms_[node.first_value_id] = {builder_.reinterpret(pairs, node.shape())};
  }

  void rewrite_with_region(const Node& node) {
    // Two plain sums are faster than one reduction of pairs.
    const ElementType type = node.shape().type;
    if (is_complex(type) && node.shapes.size() == 1 && node.op != Op::Sort) {
      if (node.regions.empty()) return rewrite_linear(node, {});
      if (ir::monoid_of(*node.regions[0]) == Op::Add)
        return rewrite_linear(node, {ir::binary_region(Op::Add, real_type(type))});
    }
    std::vector<Region> regions;
    for (const Region& region : node.regions) {
      const std::vector<bool> all(region->parameters.size(), true);
      regions.push_back(node.op == Op::Sort ? split_comparator(*region)
                                            : split_region(*region, all));
    }
    add_flattened(node, flattened(node.operands), std::move(regions));
  }

  // What a loop carries is split. What a loop or a branch only reads goes in as it is.
  void rewrite_control(const Node& node) {
    const size_t carried = node.op == Op::While ? node.shapes.size() : 0;
    Values operands;
    std::vector<bool> splits;
    for (const Value operand : node.operands) {
      splits.push_back(splits.size() < carried || !forms_[operand.id()].whole);
      append(operands, operand, splits.back());
    }
    if (node.op == Op::Case) splits.erase(splits.begin());
    std::vector<Region> regions;
    regions.reserve(node.regions.size());
    for (const Region& region : node.regions) regions.push_back(split_region(*region, splits));
    add_flattened(node, std::move(operands), std::move(regions));
  }

  Builder& builder_;
  std::vector<Forms> forms_;
};

}  // namespace

Region split_complex(const Region& graph, const Settings& /*settings*/) {
  if (!ir::contains(*graph, touches_complex)) return graph;
  // What a loop carries unchanged need not be split.
  const auto tidy = [](Builder& builder, const Node& node) {
    return node.op == Op::While ? tidy_loop(builder, node) : std::nullopt;
  };
  const Region tidied = ir::contains(*graph, Op::While) ? ir::rewrite(*graph, tidy) : graph;
  const auto rewrite = [&](Builder& builder, const Values& parameters) {
    std::vector<Forms> arguments;
    arguments.reserve(parameters.size());
    for (const Value parameter : parameters) arguments.push_back({parameter});
    return Splitter(builder, *tidied, arguments).wholes(tidied->results);
  };
  return ir::make_region(ir::shapes_of(graph->parameters), rewrite);
}

}  // namespace nybble::opt
