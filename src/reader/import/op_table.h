// The one table of everything that can be imported. Each family of ops has its rows in its file.
#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

namespace nybble::reader {

struct Site;

constexpr int kVariadic = -1;

// What an op sees of quantized tensors, and likewise of complex numbers with 16-bit parts.
enum class Quantized : uint8_t {
  Real,    // Operands are dequantized before it, and results quantized after it.
  Stored,  // The integers as they are.
  Moved,   // The same, for ops that copy elements: scales and zero points must not change.
};

struct OpImporter {
  // An op's normalised name, "custom_call TARGET" or "composite NAME". "custom_call *" serves
  // every other target.
  std::string_view name;
  int operands;
  // Gives the arrays within the op's results, which the caller checks against the declared types.
  ir::Values (*import)(Site& site);
  Quantized quantized = Quantized::Real;
};

using OpImporters = std::span<const OpImporter>;

// Null if there is none.
const OpImporter* find_importer(std::string_view name);

OpImporters check_importers();
OpImporters chlo_importers();
OpImporters collective_importers();
OpImporters control_importers();
OpImporters custom_call_importers();
OpImporters elementwise_importers();
OpImporters foreign_call_importers();
OpImporters indexing_importers();
OpImporters linear_algebra_importers();
OpImporters normalization_importers();
OpImporters quantization_importers();
OpImporters random_importers();
OpImporters reduction_importers();
OpImporters scaled_dot_importers();
OpImporters shape_importers();
OpImporters sharding_importers();
OpImporters sorting_importers();

}  // namespace nybble::reader
