// MLIR types as a program declares them, whichever dialect spelled them.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/shape.h"

namespace nybble::reader {

constexpr int64_t kDynamic = std::numeric_limits<int64_t>::min();
// Of regions, types and attributes. It also ends bytecode entries that refer to themselves.
constexpr int kMaxDepth = 100;

// real = (stored - zero_point) * scale, with one pair, or one for each index along `axis`.
struct Quantization {
  ElementType expressed = ElementType::F32;
  std::vector<double> scales;
  Dims zero_points;
  std::optional<int64_t> axis;
  int64_t min = 0;
  int64_t max = 0;
};

// The extent of a tree whose parts may be shared, and so can be far larger than its file.
struct TreeSize {
  int64_t nodes = 1;
  int depth = 1;

  // Refuses trees that are too large to walk.
  void add_child(const TreeSize& child);
};

struct Type {
  enum class Kind : uint8_t { Scalar, Tensor, Token, Tuple, Future, Function, Opaque };

  Kind kind = Kind::Opaque;
  ElementType element = ElementType::F32;  // The storage type, if quantized.
  std::shared_ptr<const Quantization> quantization;
  // Of a complex number of two 16-bit floats, which is stored as a U32.
  std::optional<ElementType> half_part;
  bool is_index = false;
  bool is_buffer = false;
  bool ranked = true;
  Dims dims;
  Dims bounds;
  std::vector<const Type*> members;  // Of a tuple or future; a function's inputs.
  std::vector<const Type*> results;
  std::string spelling;  // Of an opaque type.
  TreeSize size;

  static Type scalar(ElementType element);
  // A scalar type as MLIR spells it; opaque if we lack it.
  static Type named(std::string_view name);
  static Type index();
  static Type token();
  static Type opaque(std::string spelling);
  static Type complex(const Type& part);
  static Type quantized(const Type& storage, const Type& expressed, Quantization quantization);
  // Unranked without `dims`.
  static Type tensor(const Type& element, std::optional<Dims> dims);
  static Type group(Kind kind, std::vector<const Type*> members,
                    std::vector<const Type*> results = {});

  bool is_static() const;
  // Refuses all but tokens and tensors of static shape.
  Shape shape() const;
  // Whether an array can have this type once its dynamic dimensions are known.
  bool admits(const Shape& shape) const;
};

// The number of tensors and tokens within a type.
int64_t leaf_count(const Type& type);
// Appends the tensors and tokens within a type, in order.
void append_leaves(const Type& type, std::vector<const Type*>& leaves);

std::string to_string(const Type& type);
// The shortest text that reads back as the same number, with MLIR's mandatory point.
std::string float_literal(double value);

// Formats a type or an attribute briefly. A message has no use for millions of parts, and they
// would double the spelling of an opaque type at each level of nesting.
template <class Tree>
std::string abridged(const Tree& tree) {
  constexpr int64_t kMostParts = 64;
  constexpr size_t kMostCharacters = 400;
  std::string text =
      tree.size.nodes > kMostParts ? fmt::format("<{} parts>", tree.size.nodes) : to_string(tree);
  if (text.size() > kMostCharacters) text.replace(kMostCharacters, text.npos, "...");
  return text;
}

template <class Tree>
using FormatAbridged = FormatWith<Tree, abridged<Tree>>;

}  // namespace nybble::reader

template <>
struct fmt::formatter<nybble::reader::Type> : nybble::reader::FormatAbridged<nybble::reader::Type> {
};
