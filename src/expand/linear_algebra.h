// Factorisations of the matrices in the last two axes, of any float or complex type.
#pragma once

#include "ir/builder.h"

namespace nybble::expand {

ir::Value transposed(ir::Builder& builder, ir::Value x);

// Reads and fills one triangle; the other is zero. A matrix that is not positive definite gives
// NaNs.
ir::Value cholesky(ir::Builder& builder, ir::Value a, bool lower);

enum class Transpose { None, Plain, Adjoint };

struct TriangularSolve {
  bool left_side = true;
  bool lower = true;
  bool unit_diagonal = false;
  Transpose transpose = Transpose::None;
};

// The x for which op(a) x = b, or x op(a) = b.
ir::Value triangular_solve(ir::Builder& builder, ir::Value a, ir::Value b,
                           const TriangularSolve& options);

// LAPACK's getrf: the factors, the pivots and `info`. Nothing unless the matrices are small
// squares.
ir::Values small_lu(ir::Builder& builder, ir::Value a);

// LAPACK's geqrf, which JAX calls Qr: R with the reflectors below it, and their scales.
ir::Values qr(ir::Builder& builder, ir::Value a);
// LAPACK's orgqr, which JAX calls ProductOfElementaryHouseholderReflectors.
ir::Value householder_product(ir::Builder& builder, ir::Value reflectors, ir::Value scales);
// LAPACK's ormqr from the left: the whole of that product, or its adjoint, times c. Nothing unless
// the shapes go together.
ir::Values reflect(ir::Builder& builder, ir::Value reflectors, ir::Value scales, ir::Value c,
                   bool adjoint);

}  // namespace nybble::expand
