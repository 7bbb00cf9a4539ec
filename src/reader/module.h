// The generic op tree, into which bytecode and text of every version are read.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "reader/attribute.h"
#include "reader/type.h"

namespace nybble::reader {

constexpr std::string_view kNewestVersion = "1.27.4";
// Marks an op whose properties have a layout that we do not know.
constexpr std::string_view kUnknownProperties = "nybble.unknown_properties";

// Indexes Module::value_types. Every value is defined before it is used, in a scope around the use.
using ValueId = int;

struct Operation;

// A region, which in StableHLO has a single block.
struct Block {
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

// Names and attributes are those of reader/normalize.h.
struct Operation {
  std::string_view name;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  Dictionary attributes;
  std::vector<Block> regions;
  ir::Location location;
};

// Owns everything that its ops point to, except the source, which must outlive it.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Operation root;  // A builtin.module with one region.
  std::vector<const Type*> value_types;
  std::string producer;  // Of bytecode, such as StableHLO_v1.13.7.

  const std::vector<Operation>& operations() const { return root.regions[0].operations; }
  // Makes the root from the ops of a file, which may or may not be one module.
  void set_top_level(Block block);

  ValueId add_value(const Type* type);
  const Type* add(Type type) { return &types_.emplace_back(std::move(type)); }
  const Attribute* add(Attribute attribute);
  std::string_view keep(std::string text) { return strings_.emplace_back(std::move(text)); }

  // `bits` are those of the type.
  const Attribute* number(uint64_t bits, const Type* type);
  const Attribute* integer(int64_t value) { return number(value, &i64_); }
  const Attribute* boolean(bool value) { return number(value ? 1 : 0, &bool_); }
  const Attribute* real(double value);
  const Attribute* integers(const Dims& values);
  const Attribute* text(Attribute::Kind kind, std::string_view text);
  const Attribute* array(std::vector<const Attribute*> items);
  const Attribute* dictionary(Dictionary fields);  // Sorted by name, as in MLIR.
  const Attribute* structure(std::string_view name, Dictionary fields);
  const Attribute* type_attribute(const Type* type);
  const Attribute* elements(const Type* type, std::string_view data);
  const Attribute* unreadable(std::string why);

 private:
  const Type i64_ = Type::scalar(ElementType::I64);
  const Type f64_ = Type::scalar(ElementType::F64);
  const Type bool_ = Type::scalar(ElementType::Bool);
  std::deque<Type> types_;
  std::deque<Attribute> attributes_;
  std::deque<std::string> strings_;
};

bool is_bytecode(std::string_view source);
// Reads bytecode or text. Messages count the lines of text from `first_line`.
std::unique_ptr<Module> parse_module(std::string_view source, int first_line = 1);

}  // namespace nybble::reader
