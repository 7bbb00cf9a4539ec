#pragma once

#include "base/arithmetic.h"
#include "ir/graph.h"

namespace nybble::ir {

// Op::Pieces. An array with a stride s holds member (flat / s) % members at each place. The region
// takes the first member of a piece, as an I32, and then every operand in full. It gives each
// result for that piece's members alone, or the whole of one whose stride is 0.
struct PiecesAttrs {
  int64_t members;
  int64_t piece_members;
  Dims strides;  // Of each result.
  // For each result, an operand of which a piece reads just what it writes of that result, or -1.
  Dims sources;

  int64_t pieces() const { return ceil_div(members, piece_members); }
  // The last piece ends with the members, so it may repeat some of the one before.
  int64_t first_member(int64_t piece) const {
    return std::min(piece * piece_members, members - piece_members);
  }

  std::string describe() const;
  void verify(const Node& node) const;
};

}  // namespace nybble::ir
