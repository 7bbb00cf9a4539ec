#include "expand/lapack.h"

#include <algorithm>

#include "expand/linear_algebra.h"
#include "ir/custom_call.h"
#include "ir/match.h"

namespace nybble::expand {
namespace {

using ir::Builder;
using ir::Op;
using ir::Value;
using ir::Values;
using enum ElementType;

struct Call {
  Builder& builder;
  const ir::ForeignCallAttrs& attrs;
  const Values& operands;

  // A handler reads each matrix by columns, whatever layout it was given.
  Value matrices(size_t index) const {
    Dims dims = attrs.operand_dims[index];
    std::swap(dims[dims.size() - 2], dims.back());
    return transposed(builder, builder.reshape(operands[index], dims));
  }

  std::optional<uint64_t> bits(std::string_view name) const {
    const auto found = std::ranges::find(attrs.attributes, name, &ir::CallAttribute::name);
    if (found == attrs.attributes.end() || found->kind != ir::CallAttribute::Kind::Scalar)
      return std::nullopt;
    return found->tensor.bits(0);
  }

  // The position of a one-letter option among its valid values.
  std::optional<size_t> option(std::string_view name, std::string_view letters) const {
    const size_t position = letters.find(static_cast<char>(bits(name).value_or(0)));
    return position == std::string_view::npos ? std::nullopt : std::optional(position);
  }
};

// The other triangle stays. A failure gives NaNs, and an `info` of 1 wherever it occurred.
Values potrf(const Call& call) {
  Builder& builder = call.builder;
  const std::optional<size_t> is_lower = call.option("uplo", "UL");
  if (!is_lower) return {};
  const Value a = call.matrices(0);
  const Value factor = cholesky(builder, a, is_lower == 1);
  const Value row = builder.iota({I32, a.dims()}, a.rank() - 2);
  const Value column = builder.iota({I32, a.dims()}, a.rank() - 1);
  const Value inside =
      builder.elementwise(Op::LessEqual, is_lower == 1 ? Values{column, row} : Values{row, column});
  const int64_t size = a.dims().back() * a.dims().back();
  const Value corners = builder.view(factor, {a.count() / size}, {size});
  return {builder.select(inside, factor, a),
          builder.convert(builder.binary(Op::NotEqual, corners, corners), I32)};
}

// Older releases pass a factor, which JAX sets to one.
Values trsm(const Call& call) {
  const std::optional<size_t> side = call.option("side", "RL");
  const std::optional<size_t> triangle = call.option("uplo", "UL");
  const std::optional<size_t> diagonal = call.option("diag", "NU");
  const std::optional<size_t> transpose = call.option("trans_x", "NTC");
  if (!side || !triangle || !diagonal || !transpose || call.operands[1].rank() < 2 ||
      (call.operands.size() == 3 && ir::splat_number(call.operands[2]) != 1)) {
    return {};
  }
  return {triangular_solve(
      call.builder, call.matrices(0), call.matrices(1),
      {side == 1, triangle == 1, diagonal == 1, static_cast<Transpose>(*transpose)})};
}

Values getrf(const Call& call) { return small_lu(call.builder, call.matrices(0)); }
Values geqrf(const Call& call) { return qr(call.builder, call.matrices(0)); }

Values orgqr(const Call& call) {
  const Value scales = call.builder.reshape(call.operands[1], call.attrs.operand_dims[1]);
  return {householder_product(call.builder, call.matrices(0), scales)};
}

// From the right it is rare, and stays with LAPACK.
Values ormqr(const Call& call) {
  const std::optional<uint64_t> transposes = call.bits("transpose");
  if (call.bits("left") != 1 || !transposes || call.operands[2].rank() < 2) return {};
  const Value scales = call.builder.reshape(call.operands[1], call.attrs.operand_dims[1]);
  return reflect(call.builder, call.matrices(0), scales, call.matrices(2), transposes == 1);
}

struct Handler {
  std::string_view name;
  size_t operands;
  Values (*serve)(const Call&);  // The first result holds matrices.
};

constexpr Handler kHandlers[] = {{"potrf", 1, potrf}, {"trsm", 2, trsm},   {"trsm", 3, trsm},
                                 {"getrf", 1, getrf}, {"geqrf", 1, geqrf}, {"orgqr", 2, orgqr},
                                 {"ungqr", 2, orgqr}, {"ormqr", 3, ormqr}, {"unmqr", 3, ormqr}};

char letter_of(ElementType type) {
  return type == F32 ? 's' : type == F64 ? 'd' : type == C64 ? 'c' : type == C128 ? 'z' : '?';
}

}  // namespace

std::optional<Values> without_lapack(Builder& builder, const ir::Node& call) {
  const auto& attrs = call.attrs<ir::ForeignCallAttrs>();
  if (!attrs.target.starts_with("lapack_") || attrs.side_effects || call.operands.empty() ||
      call.operands[0].rank() < 2 || call.operands[0].count() == 0) {
    return std::nullopt;
  }
  const char letter = letter_of(call.operands[0].type());
  const auto* handler = std::ranges::find_if(kHandlers, [&](const Handler& each) {
    return each.operands == call.operands.size() &&
           attrs.target == fmt::format("lapack_{}{}_ffi", letter, each.name);
  });
  if (handler == std::end(kHandlers)) return std::nullopt;
  Values results = handler->serve({builder, attrs, call.operands});
  if (results.empty() || results.size() != call.shapes.size()) return std::nullopt;
  results[0] = transposed(builder, results[0]);
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& shape = call.shapes[i];
    if (results[i].type() != shape.type || results[i].count() != shape.count()) return std::nullopt;
    results[i] = builder.reshape(results[i], shape.dims);
  }
  return results;
}

}  // namespace nybble::expand
