// How each dialect encodes its attributes: a code, and then fields.
#include <bit>

#include "reader/bytecode/bytecode.h"
#include "reader/bytecode/tables.h"
#include "reader/normalize.h"

namespace nybble::reader::bytecode {
namespace {

using Kind = Attribute::Kind;

enum class Form : uint8_t {
  Array,
  Boolean,
  DenseArray,
  Dictionary,
  Elements,
  Enum,  // `layout` lists the enumerators.
  Int32,
  Number,
  Resource,
  String,
  Struct,  // `layout` lists name:encoding; see read_field().
  Symbol,
  Type,
  Unit,
};

struct Encoding {
  std::string_view dialect;
  uint64_t code;
  Form form;
  std::string_view layout = {};
  std::string_view name = {};
};

constexpr std::string_view kDirections = "EQ NE GE GT LE LT";
constexpr std::string_view kComparisons = "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED WEAKORDER";
constexpr std::string_view kFftTypes = "FFT IFFT RFFT IRFFT";
constexpr std::string_view kPrecisions = "DEFAULT HIGH HIGHEST";
constexpr std::string_view kRngAlgorithms = "DEFAULT THREE_FRY PHILOX";
constexpr std::string_view kDistributions = "INVALID UNIFORM NORMAL";
constexpr std::string_view kTransposes = "TRANSPOSE_INVALID NO_TRANSPOSE TRANSPOSE ADJOINT";
constexpr std::string_view kAccuracyModes = "DEFAULT HIGHEST TOLERANCE";
constexpr std::string_view kAccuracy = "atol:f rtol:f ulps:i mode:a";
constexpr std::string_view kAlias =
    "output_tuple_indices:I operand_index:i operand_tuple_indices:I";

// Where a code has several rows, the first that fits the bytes is right.
constexpr Encoding kEncodings[] = {
    {"vhlo", 1, Form::Array},
    {"vhlo", 2, Form::Boolean},
    {"vhlo", 3, Form::Enum, kDirections},
    {"vhlo", 4, Form::Enum, kComparisons},
    {"vhlo", 5, Form::Int32},
    {"vhlo", 6, Form::Dictionary},
    {"vhlo", 7, Form::Enum, kFftTypes},
    {"vhlo", 8, Form::Number},
    {"vhlo", 9, Form::Number},
    {"vhlo", 10, Form::Struct, kAlias, "stablehlo.output_operand_alias"},
    {"vhlo", 11, Form::Enum, kPrecisions},
    {"vhlo", 12, Form::Enum, kRngAlgorithms},
    {"vhlo", 13, Form::Enum, kDistributions},
    {"vhlo", 14, Form::String},
    {"vhlo", 15, Form::Elements},
    {"vhlo", 16, Form::Enum, kTransposes},
    {"vhlo", 17, Form::Type},
    {"vhlo", 18, Form::Struct, "bounds:I", "stablehlo.type_extensions"},
    {"vhlo", 19, Form::Enum, kAccuracyModes},
    {"vhlo", 20, Form::Struct, kAccuracy, "stablehlo.result_accuracy"},
    {"vhlo", 21, Form::Struct, "pre_size:i size:i", "sdy.sub_axis_info"},
    {"vhlo", 22, Form::Struct, "name:a sub_axis_info:v", "stablehlo.axis_ref"},
    {"vhlo", 23, Form::Struct, "mesh:m axes:a", "stablehlo.replica_group_mesh_axes"},
    {"vhlo", 24, Form::Struct, "name:a size:i", "stablehlo.mesh_axis"},
    {"vhlo", 25, Form::Struct, "axes:a device_ids:o", "stablehlo.mesh"},

    {"builtin", 0, Form::Array},
    {"builtin", 1, Form::Dictionary},
    {"builtin", 2, Form::String},
    {"builtin", 3, Form::String},
    {"builtin", 4, Form::Symbol},
    {"builtin", 5, Form::Symbol},
    {"builtin", 6, Form::Type},
    {"builtin", 7, Form::Unit},
    {"builtin", 8, Form::Number},
    {"builtin", 9, Form::Number},
    {"builtin", 16, Form::Resource},
    {"builtin", 17, Form::DenseArray},
    {"builtin", 18, Form::Elements},

    {"stablehlo", 1, Form::Struct, "handle:i type:i", "stablehlo.channel_handle"},
    {"stablehlo", 2, Form::Enum, kDirections},
    {"stablehlo", 3, Form::Enum, kComparisons},
    {"stablehlo", 4, Form::Struct,
     "input_batch_dimension:i input_feature_dimension:i input_spatial_dimensions:I "
     "kernel_input_feature_dimension:i kernel_output_feature_dimension:i "
     "kernel_spatial_dimensions:I output_batch_dimension:i output_feature_dimension:i "
     "output_spatial_dimensions:I",
     "stablehlo.conv"},
    {"stablehlo", 5, Form::Struct,
     "lhs_batching_dimensions:I rhs_batching_dimensions:I lhs_contracting_dimensions:I "
     "rhs_contracting_dimensions:I",
     "stablehlo.dot"},
    {"stablehlo", 6, Form::Enum, kFftTypes},
    {"stablehlo", 7, Form::Struct,
     "offset_dims:I collapsed_slice_dims:I operand_batching_dims:I start_indices_batching_dims:I "
     "start_index_map:I index_vector_dim:i",
     "stablehlo.gather"},
    {"stablehlo", 7, Form::Struct,
     "offset_dims:I collapsed_slice_dims:I start_index_map:I index_vector_dim:i",
     "stablehlo.gather"},
    {"stablehlo", 8, Form::Enum, kPrecisions},
    {"stablehlo", 9, Form::Enum, kRngAlgorithms},
    {"stablehlo", 10, Form::Enum, kDistributions},
    {"stablehlo", 11, Form::Struct,
     "update_window_dims:I inserted_window_dims:I input_batching_dims:I "
     "scatter_indices_batching_dims:I scatter_dims_to_operand_dims:I index_vector_dim:i",
     "stablehlo.scatter"},
    {"stablehlo", 11, Form::Struct,
     "update_window_dims:I inserted_window_dims:I scatter_dims_to_operand_dims:I "
     "index_vector_dim:i",
     "stablehlo.scatter"},
    {"stablehlo", 12, Form::Enum, kTransposes},
    {"stablehlo", 13, Form::Struct, "bounds:I", "stablehlo.type_extensions"},
    {"stablehlo", 14, Form::Struct, kAlias, "stablehlo.output_operand_alias"},
    {"stablehlo", 15, Form::Struct,
     "lhs_precision_type:t rhs_precision_type:t accumulation_type:t lhs_component_count:i "
     "rhs_component_count:i num_primitive_operations:i allow_imprecise_accumulation:b",
     "stablehlo.dot_algorithm"},
    {"stablehlo", 16, Form::Enum, kAccuracyModes},
    {"stablehlo", 17, Form::Struct, kAccuracy, "stablehlo.result_accuracy"},
    {"stablehlo", 18, Form::Struct, "mesh:a axes:A", "stablehlo.replica_group_mesh_axes"},
    {"stablehlo", 19, Form::Struct, "pre_size:i size:i", "sdy.sub_axis_info"},
    {"stablehlo", 20, Form::Struct, "name:s sub_axis_info:p", "stablehlo.axis_ref"},
    {"stablehlo", 21, Form::Struct, "name:s size:i", "stablehlo.mesh_axis"},
    {"stablehlo", 22, Form::Struct, "axes:a device_ids:p", "stablehlo.mesh"},
    {"stablehlo", 23, Form::Struct, "scale_idx:i zero_idx:j strides:I steps:I block_sizes:I",
     "stablehlo.tensor_block_scaling_config"},
    {"stablehlo", 24, Form::Struct, "lhs:o rhs:o", "stablehlo.block_scaling_config"},
    {"stablehlo", 25, Form::Struct, "num_non_zero:i block_size:i dimension:i stride:i idx:i",
     "stablehlo.tensor_sparsity_config"},
    {"stablehlo", 26, Form::Struct, "lhs:o rhs:o", "stablehlo.sparsity_config"},

    {"chlo", 0, Form::Enum, kDirections},
    {"chlo", 1, Form::Enum, kComparisons},

    {"sdy", 0, Form::Array},
    {"sdy", 1, Form::Struct, "name:s size:i", "sdy.mesh_axis"},
    {"sdy", 2, Form::Struct, "axes:A device_ids:I", "sdy.mesh"},
    {"sdy", 3, Form::Struct, "pre_size:i size:i", "sdy.sub_axis_info"},
    {"sdy", 4, Form::Struct, "name:s sub_axis_info:o", "sdy.axis_ref"},
    {"sdy", 5, Form::Struct, "axes:A is_closed:b priority:n", "sdy.dimension_sharding"},
    {"sdy", 6, Form::Struct, "mesh:a dim_shardings:A replicated_axes:A", "sdy.sharding"},
    {"sdy", 7, Form::Array},
    {"sdy", 11, Form::Array},
    {"sdy", 12, Form::Array},
    {"sdy", 13, Form::Struct, "axes:A src_dim:i tgt_dim:i", "sdy.all_to_all_param"},
    {"sdy", 14, Form::Array},
    {"sdy", 15, Form::Struct, "mesh:a dim_shardings:A replicated_axes:A unreduced_axes:A",
     "sdy.sharding"},
    {"sdy", 16, Form::Array},
    {"sdy", 17, Form::Struct,
     "mesh:a dim_shardings:A replicated_axes:A unreduced_axes:A reduction_op:i", "sdy.sharding"},
    {"sdy", 18, Form::Array},
};

// Null for an optional field that is absent.
const Attribute* read_field(char encoding, Cursor& in, Tables& tables) {
  Module& module = tables.module();
  switch (encoding) {
    case 'a':
      return tables.attribute(in);
    case 'A':
      return module.array(tables.attributes(in));
    case 'b':
      return module.boolean(in.byte() != 0);
    case 'f':
      return module.real(std::bit_cast<double>(in.signed_varint()));
    case 'i':
      return module.integer(in.signed_varint());
    case 'I':
      return module.integers(read_signed_list(in));
    case 'm': {
      // VHLO has strings for symbols.
      const Attribute* mesh = tables.attribute(in);
      return mesh->kind == Kind::String ? module.text(Kind::Symbol, mesh->text) : mesh;
    }
    case 's':
      return module.text(Kind::String, tables.string(in));
    case 't':
      return module.type_attribute(tables.type(in));
    // The rest are optional. Presence is in a flag, a byte before, or a varint before.
    case 'j':
      return in.byte() != 0 ? module.integer(in.signed_varint()) : nullptr;
    case 'n': {
      const auto [value, present] = in.flagged();
      return present ? module.integer(static_cast<int64_t>(value)) : nullptr;
    }
    case 'o':
      return tables.optional_attribute(in);
    case 'p':
      return in.byte() != 0 ? tables.attribute(in) : nullptr;
    default:
      return in.varint() != 0 ? tables.attribute(in) : nullptr;
  }
}

const Attribute* read_struct(const Encoding& encoding, Cursor& in, Tables& tables) {
  Dictionary fields;
  for (std::string_view layout = encoding.layout; !layout.empty();) {
    const std::string_view field = next_word(layout);
    if (const Attribute* value = read_field(field.back(), in, tables)) {
      fields.add(field.substr(0, field.size() - 2), value);
    }
  }
  return tables.module().structure(encoding.name, std::move(fields));
}

const Attribute* read_enum(std::string_view names, Cursor& in, Module& module) {
  const uint64_t value = in.varint();
  for (uint64_t i = 0; i < value && !names.empty(); ++i) next_word(names);
  if (names.empty()) unimplemented("the enumerator {} is unknown", value);
  return module.text(Kind::Keyword, next_word(names));
}

const Attribute* read_dictionary(Cursor& in, Tables& tables) {
  Dictionary fields;
  for (uint64_t left = in.count(); left > 0; --left) {
    const std::string_view name = tables.attribute(in)->as_string();
    fields.add(name, tables.attribute(in));
  }
  return tables.module().dictionary(std::move(fields));
}

const Attribute* read_form(const Encoding& encoding, Cursor& in, Tables& tables) {
  Module& module = tables.module();
  switch (encoding.form) {
    case Form::Array:
      return module.array(tables.attributes(in));
    case Form::Boolean:
      return module.boolean(in.varint() != 0);
    case Form::DenseArray: {
      const Type* element = tables.type(in);
      const auto count = static_cast<int64_t>(in.count());
      return module.elements(module.add(Type::tensor(*element, Dims{count})), in.blob());
    }
    case Form::Dictionary:
      return read_dictionary(in, tables);
    case Form::Elements: {
      const Type* type = tables.type(in);
      return module.elements(type, in.blob());
    }
    case Form::Enum:
      return read_enum(encoding.layout, in, module);
    case Form::Int32:
      return module.number(in.varint(), module.add(Type::scalar(ElementType::I32)));
    case Form::Number: {
      const Type* type = tables.type(in);
      return module.number(read_number(in, *type), type);
    }
    case Form::Resource: {
      const Type* type = tables.type(in);
      const std::optional<std::string_view> data = tables.resource(in);
      require(data.has_value(), "the data of a constant were left out of the file");
      return module.elements(type, *data);
    }
    case Form::String:
      return module.text(Kind::String, tables.string(in));
    case Form::Struct:
      return read_struct(encoding, in, tables);
    case Form::Symbol:
      return module.text(Kind::Symbol, tables.attribute(in)->as_string());
    case Form::Type:
      return module.type_attribute(tables.type(in));
    case Form::Unit:
      break;
  }
  return module.add(Attribute{});
}

}  // namespace

const Attribute* decode_attribute(std::string_view dialect, Cursor in, Tables& tables) {
  const uint64_t code = in.varint();
  for (const Encoding& encoding : kEncodings) {
    if (encoding.code != code || encoding.dialect != dialect) continue;
    Cursor fields = in;
    if (encoding.form != Form::Struct) return read_form(encoding, fields, tables);
    try {
      const Attribute* attribute = read_form(encoding, fields, tables);
      if (fields.empty()) return attribute;
    } catch (const Error&) {
      continue;
    }
  }
  unimplemented("attribute {} of the dialect {}, as {} writes it, is unknown", code,
                quoted(dialect), quoted(tables.module().producer));
}

bool lacks_field(std::string_view mnemonic, std::string_view field) {
  const std::string name = fmt::format("stablehlo.{}", mnemonic);
  bool is_known = false;
  for (const Encoding& encoding : kEncodings) {
    if (encoding.name != name) continue;
    is_known = true;
    for (std::string_view layout = encoding.layout; !layout.empty();) {
      const std::string_view word = next_word(layout);
      if (word.substr(0, word.size() - 2) == field) return false;
    }
  }
  return is_known;
}

uint64_t read_number(Cursor& in, const Type& type) {
  if (type.kind != Type::Kind::Scalar) unimplemented("numbers of type {} are not supported", type);
  return bit_width(type.element) <= 8 ? in.byte() : in.signed_varint();
}

Dims read_signed_list(Cursor& in) {
  Dims values(in.count());
  for (int64_t& value : values) value = in.signed_varint();
  return values;
}

}  // namespace nybble::reader::bytecode
