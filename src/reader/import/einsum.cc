#include "reader/import/einsum.h"

#include <algorithm>
#include <cctype>

#include "ir/dot.h"
#include "reader/attribute.h"

namespace nybble::reader {
namespace {

using ir::Builder;
using ir::Value;

// A label is its letter. The axes under an ellipsis are labelled -n to -1.
struct Term {
  Value value;
  Dims labels;
};

int64_t position(const Dims& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

bool has(const Dims& labels, int64_t label) { return position(labels, label) < std::ssize(labels); }

int64_t letter_count(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return std::isalpha(c) != 0; });
}

Dims read_labels(std::string_view text, int64_t ellipsis_rank) {
  Dims labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("...")) {
      for (int64_t label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
      i += 2;
    } else if (text[i] != ' ') {
      require(letter_count(text.substr(i, 1)) == 1, "{} is not a list of labels", quoted(text));
      labels.push_back(text[i]);
    }
  }
  return labels;
}

// Takes the diagonal of repeated labels, and sums over those that nothing else has.
Term simplify(Builder& builder, const Term& term, const Dims& needed, ElementType type) {
  const Dims dense = row_major_strides(term.value.dims());
  Dims labels;
  Dims dims;
  Dims strides;
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    const int64_t at = position(labels, term.labels[axis]);
    if (at == std::ssize(labels)) {
      labels.push_back(term.labels[axis]);
      dims.push_back(term.value.dims()[axis]);
      strides.push_back(0);
    }
    require(dims[at] == term.value.dims()[axis], "a label has two sizes in {}", term.value.shape());
    strides[at] += dense[axis];
  }
  Value value = builder.view(term.value, dims, strides);
  Dims summed;
  for (int axis = 0; axis < value.rank(); ++axis) {
    if (!has(needed, labels[axis])) summed.push_back(axis);
  }
  labels = pick(labels, other_axes(value.rank(), summed));
  if (!summed.empty()) value = builder.reduce(builder.convert(value, type), summed, ir::Op::Add);
  return {value, labels};
}

Term contract(Builder& builder, const Term& lhs, const Term& rhs, const Dims& output,
              ElementType type) {
  ir::DotAttrs attrs;
  Dims batch;
  Dims free;
  for (int axis = 0; axis < lhs.value.rank(); ++axis) {
    const int64_t label = lhs.labels[axis];
    if (!has(rhs.labels, label)) {
      free.push_back(label);
      continue;
    }
    const bool kept = has(output, label);
    if (kept) batch.push_back(label);
    (kept ? attrs.lhs_batch : attrs.lhs_contracting).push_back(axis);
    (kept ? attrs.rhs_batch : attrs.rhs_contracting).push_back(position(rhs.labels, label));
  }
  for (const int64_t label : rhs.labels) {
    if (!has(lhs.labels, label)) free.push_back(label);
  }
  return {ir::dot(builder, lhs.value, rhs.value, attrs, type), concat(batch, free)};
}

// Without an arrow, the output has the ellipsis and the letters that occur once, in order.
Dims implicit_output(Dims labels) {
  std::ranges::sort(labels);
  Dims output;
  for (const int64_t label : labels) {
    if (label < 0 ? !has(output, label) : std::ranges::count(labels, label) == 1) {
      output.push_back(label);
    }
  }
  return output;
}

}  // namespace

Value einsum(Builder& builder, std::string_view config, const ir::Values& operands,
             ElementType result_type) {
  const size_t arrow = config.find("->");
  std::string_view inputs = config.substr(0, arrow);
  std::vector<Term> terms;
  Dims all;
  int64_t ellipsis_rank = 0;
  require(std::ranges::count(inputs, ',') + 1 == std::ssize(operands),
          "{} does not name {} operands", quoted(config), operands.size());
  for (const Value operand : operands) {
    const std::string_view text = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    const int64_t unnamed = operand.rank() - letter_count(text);
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    terms.push_back({operand, read_labels(text, unnamed)});
    require(terms.back().labels.size() == operand.rank(), "{} does not label {}", quoted(text),
            operand.shape());
    all = concat(all, terms.back().labels);
  }
  const Dims output = arrow == std::string_view::npos
                          ? implicit_output(all)
                          : read_labels(config.substr(arrow + 2), ellipsis_rank);

  const auto reduced = [&](size_t i) {
    const Dims needed = terms.size() == 2 ? concat(output, terms[1 - i].labels) : output;
    return simplify(builder, terms[i], needed, result_type);
  };
  const Term result = terms.size() == 2
                          ? contract(builder, reduced(0), reduced(1), output, result_type)
                          : reduced(0);
  Dims permutation;
  for (const int64_t label : output) permutation.push_back(position(result.labels, label));
  return builder.convert(builder.transpose(result.value, permutation), result_type);
}

}  // namespace nybble::reader
