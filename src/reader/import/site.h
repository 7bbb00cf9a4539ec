// What the importer of an op is given.
#pragma once

#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "reader/import/importer.h"
#include "reader/import/op_table.h"

namespace nybble::reader {

// Tuples are flattened: operands and types are those of the arrays within. Errors that an importer
// throws get the op's name and location in front.
struct Site {
  Importer& importer;
  ir::Builder& builder;
  const Operation& op;
  const Dictionary& attributes;
  ir::Values operands;
  std::vector<const Type*> operand_types;
  std::vector<const Type*> result_types;
  Quantized quantized;

  ir::Value operand(size_t index = 0) const;
  // Up to the last, if there is no `count`.
  ir::Values operand_range(size_t first, std::optional<size_t> count = {}) const;

  // As declared. The shapes must be static.
  ElementType result_element(size_t index = 0) const;
  Shape result_shape(size_t index = 0) const;
  std::vector<Shape> result_shapes() const;

  // Refuses an op with another number of regions.
  std::span<const Block> regions(size_t count) const;
  // The one region, or the one function that a custom call names instead.
  const Block& body() const;
  // Inlines the decomposition of a composite.
  ir::Values decompose() const;
};

// The elements of an integer array that must be known at compile time.
Dims constant_integers(ir::Value value, std::string_view what);

// The importer of ops that only annotate their operands.
ir::Values import_identity(Site& site);

ir::Values join(ir::Values first, const ir::Values& second);

// The row whose name is the value of an enum attribute.
template <class T>
struct Enumerator {
  std::string_view name;
  T value;
};

template <class T, size_t N>
T enum_attribute(const Site& site, std::string_view name, const Enumerator<T> (&options)[N]) {
  const std::string_view given = site.attributes.get(name).as_string();
  for (const Enumerator<T>& option : options) {
    if (option.name == given) return option.value;
  }
  invalid("{} is not a valid {}", quoted(given), name);
}

}  // namespace nybble::reader
